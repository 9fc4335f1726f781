//! Which findings merely follow from another, so that the report can lead with the cause.

use std::cmp::Reverse;

use super::report::Finding;

/// Orders by severity, and then by the number of effects. Each cause is followed by its effects,
/// whose `caused_by` gives its position.
pub fn arrange(findings: Vec<Finding>) -> Vec<Finding> {
    let parent = |child: &usize| {
        let part = findings[*child].needs.as_ref()?;
        findings.iter().position(|finding| finding.breaks.contains(part))
    };
    let root = |start| std::iter::successors(Some(start), parent).take(findings.len()).last();
    let roots: Vec<_> =
        (0..findings.len()).map(|position| root(position).unwrap_or(position)).collect();
    let rank = |position: usize| {
        let root = roots[position];
        let effects = roots.iter().filter(|other| **other == root).count();
        (findings[root].severity, Reverse(effects), root, root != position)
    };
    let mut order: Vec<_> = (0..findings.len()).collect();
    order.sort_by_cached_key(|position| rank(*position));

    let arranged = order.iter().map(|&position| {
        let root = Some(roots[position]).filter(|root| *root != position);
        let caused_by = order.iter().position(|other| Some(*other) == root);
        Finding { caused_by, ..findings[position].clone() }
    });
    arranged.collect()
}

#[cfg(test)]
mod tests {
    use super::super::report::{CONTROLLERS_WORK, Part};
    use super::super::{Report, Severity};
    use super::*;

    #[test]
    fn effects_fold_under_their_first_cause_and_others_stand_alone() {
        let start = || Part::Start(crate::cluster::Component::Controller);
        let mut report = Report::default();
        report.add(Severity::Warning, "versions", "", "");
        report.fault("crd", "", "");
        report.fault("pods", "", "").needs(start()).breaks(CONTROLLERS_WORK);
        report.fault("leader", "", "").needs(Part::Leader).breaks([Part::Reconciles]);
        report.fault("servers", "", "").breaks([start()]);
        report.fault("objects", "", "").needs(Part::Reconciles);
        report.fault("workloads", "", "").needs(Part::Secrets("Conflict"));

        let arranged = arrange(report.findings);
        let found: Vec<_> =
            arranged.iter().map(|finding| (finding.check, finding.caused_by)).collect();
        #[rustfmt::skip]
        assert_eq!(found, [
            ("servers", None), ("pods", Some(0)), ("leader", Some(0)), ("objects", Some(0)),
            ("crd", None), ("workloads", None), ("versions", None),
        ]);
    }
}
