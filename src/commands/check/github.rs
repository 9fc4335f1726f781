//! Findings as workflow commands, which GitHub shows beside the lines of a pull request.

use std::path::Path;

use crate::repo::diagnostic::Diagnostic;
use crate::util::text::printable;

pub fn annotations(findings: &[Diagnostic]) -> String {
    findings.iter().map(|found| annotation(found, in_repository(found.file.as_ref()))).collect()
}

/// GitHub knows a file only by its path from the top of the repository.
fn in_repository(file: &Path) -> Option<String> {
    let real = file.canonicalize().ok()?;
    let top = real.ancestors().find(|folder| folder.join(".git").exists());
    let path = top.and_then(|top| real.strip_prefix(top).ok()).unwrap_or(file);
    Some(Vec::from_iter(path.iter().map(|part| part.to_string_lossy())).join("/"))
}

fn annotation(found: &Diagnostic, file: Option<String>) -> String {
    let escape = |text: &str| printable(text).replace('%', "%25");
    let place = file.map(|file| {
        let file = escape(&file).replace(':', "%3A").replace(',', "%2C");
        format!("file={file},line={},", found.line.unwrap_or(1))
    });
    let rule = serde_json::json!(found.finding.rule);
    // The job's log shows only the message, so the message repeats the place.
    format!(
        "::{} {}title={}::{}\n",
        found.finding.severity,
        place.unwrap_or_default(),
        rule.as_str().unwrap_or_default(),
        escape(&found.to_string())
    )
}
