use kamus::types::day::Day;

use crate::support::clock::Clock;
use crate::support::repo::{Repo, envelopes};
use crate::support::{Runner, assert_has};

#[test]
fn check_warns_ahead_of_an_expiry_and_fails_from_its_day_on() {
    let (repo, clock) = (Repo::new(), Clock::new());
    repo.seal("-n shop --into db.yaml --from-literal a=1 --expires 40d", "").ok();
    let day = repo.envelopes("db.yaml")[0].claims().expires_on.unwrap();
    let check = |days, flags: &str| {
        clock.set_days_ahead(days);
        clock.govern(&mut repo.command(&format!("check db.yaml {flags}"))).run()
    };
    assert_eq!(check(0, "--strict").ok(), "");
    assert_has(
        &check(0, "--expiry-warning 40d").ok(),
        &format!("warning: a value expires on {day}"),
    );
    assert_eq!(check(10, "-o json").json()["findings"][0]["rule"], "expiring");
    assert_eq!(check(10, "--strict").code, Some(1));
    assert_eq!(check(10, "--expiry-warning 0d").ok(), "");
    let late = check(40, "--expiry-warning 0d");
    assert_has(&late.stdout, &format!("error: a value expired on {day}"));
    assert_eq!(late.code, Some(1));
    check(0, "--expiry-warning 30").fails(2, "such as 30d");
}

#[test]
fn a_certificate_expires_on_its_own_date_unless_a_flag_says_otherwise() {
    let repo = Repo::new();
    repo.folder.certificate("tls");
    let expiries = |flags: &str| {
        let files = "-n shop --name tls --from-file tls.crt --from-file tls.key";
        let values = envelopes(&repo.seal(&format!("{files} {flags}"), "").ok());
        Vec::from_iter(values.iter().map(|value| value.claims().expires_on))
    };
    let day = |text| Day::today().parse_later(text);
    assert_eq!(expiries(""), [day("2d"), None]);
    assert_eq!(expiries("--expires 9d"), [day("9d"), day("9d")]);
}
