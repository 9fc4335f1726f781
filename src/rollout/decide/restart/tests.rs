//! One workload with no pods, and so no trial. `simulation` has the rest.

use serde_json::json;
use tokio::time::Instant;

use super::super::faults::Faults;
use super::super::fixtures::{digester, found, workload};
use super::super::record::{Lookup, observe};
use super::super::source::Followed;
use super::super::spec::RECORD;
use super::super::trial::{Change, Staging};
use super::super::uses::{Kind, Need, Source, Use};
use super::*;
use crate::types::object_id::ObjectId;

/// Plays one step a second, with a delay of 2 s, and gives each step's action.
///
/// A digit sets the Secret's value, `.` changes nothing, `t` changes the pod template, `u` undoes
/// our last patch, `n` brings a new leader, and `k` a new key. `f` makes that step's write fail.
/// `-` removes another Secret that the pods need, and `+` brings it back.
///
/// In the result, `.` is nothing, `w` a wait, `r` a record, `p` one with a pending change, and `R` a
/// restart.
fn play(steps: &str) -> String {
    let id = WorkloadId { kind: "Deployment", id: ObjectId::new("shop", "api") };
    let follow = |lookup: Lookup| {
        let source = Source { kind: Kind::Secret, id: ObjectId::new("shop", "db") };
        let used = Use { need: Need::Required, all_keys: true, ..Use::default() };
        let seen = observe(&digester(), "uid", &source, &used, &lookup, &mut Faults::default());
        let version = (String::new(), Change { version: String::new(), keys: String::new() });
        Followed::new(&source, &used, &lookup, seen, version)
    };
    let mut board = Board::new(Staging { batch: 0, soak: Duration::ZERO, timeout: Duration::MAX });
    let (mut history, mut records) = (History::default(), Vec::new());
    let (mut value, mut image, mut key, mut has_other) = ('0', 0, 0, true);
    let start = Instant::now();
    let step = |(second, step): (usize, char)| {
        match step {
            '.' | 'f' => {}
            't' => image += 1,
            'u' => drop(records.pop()),
            'n' => history = History::default(),
            'k' => key += 1,
            '-' | '+' => has_other = step == '+',
            digit => value = digit,
        }
        let annotations = records.last().map_or(json!({}), |record| json!({RECORD: record}));
        let spec = &workload(annotations, json!({"image": image}));
        let other = if has_other { found(&[]) } else { Lookup::Missing };
        let sources = [("db", found(&[("a", &value.to_string())])), ("other", other)];
        let passed = Duration::from_secs(second as u64);
        let observed = Observed {
            id: &id,
            spec,
            progress: &Progress::default(),
            key: &key.to_string(),
            sources: &sources.map(|(name, lookup)| (name.into(), follow(lookup))).into(),
            faults_digest: Some(String::new()),
            pods: PodList::NotRead,
            now: Now { instant: start + passed, time: Timestamp::UNIX_EPOCH + passed },
        };
        let decision = decide(&mut history, &observed, Duration::from_secs(2), &mut board);
        let Some(Write { record, restart, .. }) = decision.write else {
            return if decision.wait.is_some() { 'w' } else { '.' };
        };
        let letter = match (&record.pending, restart) {
            (Some(_), _) => 'p',
            (None, None) => 'r',
            (None, Some(_)) => 'R',
        };
        if step != 'f' {
            records.push(json!(record).to_string());
            history.confirm(record, spec.template_hash);
        }
        letter
    };
    steps.chars().enumerate().map(step).collect()
}

#[test]
fn when_a_workload_restarts() {
    #[rustfmt::skip]
    let rules = [
        ("the first look only records",           "1..",     "r.."),
        ("a change, after the delay",             "12...",   "rpwR."),
        ("changes close together, once",          "123...",  "rpwwR."),
        ("a change that is taken back, never",    "121..",   "rpr.."),
        ("a release brings the change itself",    "12t..",   "rpr.."),
        ("but not one that came before it",       "1t2..",   "r.pwR"),
        ("an undo gets its record back",          "12..u.",  "rpwRr."),
        ("a new leader repeats nothing",          "12..n.",  "rpwR.."),
        ("and loses nothing",                     "12n..",   "rpwwR"),
        ("a baseline counts before it is stored", "f2...",   "rpwR."),
        ("a restart only once it is",             "12.f..",  "rpwRR."),
        ("a new key only records",                "1k.",     "rr."),
        ("no restart while no pod could start",   "1-2...+", "r.pw..R"),
    ];
    for (case, steps, expected) in rules {
        assert_eq!(play(steps), expected, "{case}");
    }
}

#[test]
fn a_source_that_never_stops_changing_restarts_after_ten_delays() {
    assert_eq!(play(&format!("1{}", "23".repeat(11))), format!("rp{}Rp", "w".repeat(19)));
}
