//! The user's own `kustomize`, or else the one in their `kubectl`.

use std::io::{self, ErrorKind};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use regex::Regex;

use crate::files::scratch;
use crate::util::text::{printable, truncate};

#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    #[error("neither kustomize nor kubectl is on PATH")]
    NoProgram,
    #[error("cannot run kustomize: {0}")]
    NotRun(#[from] io::Error),
    #[error("kustomize says: {0}")]
    Refused(String),
}

/// The start of kustomize's error: a trail of scratch paths that mean nothing to the user.
#[expect(clippy::expect_used, reason = "the pattern is constant, and the tests compile it")]
static TRAIL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?s:.*)(?:(?:of path|from path|resources from) '[^']*': |(?:to a file|a directory)': |(?m:^)[Ee]rror: )")
        .expect("a valid pattern")
});
/// The parts of kustomize's error that may quote a file.
#[expect(clippy::expect_used, reason = "the pattern is constant, and the tests compile it")]
static QUOTE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(field "[[:word:].]+")|"[^"]*"|'[^']*'|(?:[{`"'\n]|\[patch|map\[)(?s:.*)"#)
        .expect("a valid pattern")
});

/// Writes `files` to a folder that only this user can read, and builds the folder `0` in it.
pub fn build(files: &[(String, String)]) -> Result<String, BuildError> {
    let scratch = scratch::folder("kamus-render.")?;
    for (name, text) in files {
        let file = scratch.path().join(name);
        file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::fs::write(file, text)?;
    }
    for [program, verb] in [["kustomize", "build"], ["kubectl", "kustomize"]] {
        match Command::new(program)
            .arg(verb)
            .arg(scratch.path().join("0"))
            .stdin(Stdio::null())
            .output()
        {
            Ok(output) if output.status.success() => {
                return Ok(String::from_utf8_lossy(&output.stdout).into());
            }
            Ok(output) => {
                return Err(BuildError::Refused(reason(&String::from_utf8_lossy(&output.stderr))));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
    }
    Err(BuildError::NoProgram)
}

/// The innermost cause, less whatever could be a value.
fn reason(error: &str) -> String {
    // When kustomize fails to read a file, it tries the same name as a folder.
    let error = error.split("': must build at directory").next().unwrap_or(error).trim();
    let cause = TRAIL.replace(error, "");
    let cause = QUOTE.replace_all(&cause, |found: &regex::Captures<'_>| {
        found.get(1).map_or("…", |field| field.as_str()).to_owned()
    });
    printable(truncate(&cause, 300))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_has_the_cause_and_nothing_from_a_file() {
        for (error, expected) in [
            (
                "# Warning: old\nError: accumulating resources: accumulation err='accumulating resources from '../1': \
                 is a directory': recursed accumulation of path '/s/1': no matches for Id Secret.v1.[noGrp]/db.[noNs]\n",
                "no matches for Id Secret.v1.[noGrp]/db.[noNs]",
            ),
            (
                "Error: accumulation err='merging resources from '2.yaml': already registered id: a': must build at directory: '/s'",
                "already registered id: a",
            ),
            ("error: missing name in object {{v1 Pod} hunter2}", "missing name in object …"),
            ("Error: \"hunter2\" is not valid, in [patch: hunter2]", "… is not valid, in …"),
            ("Error: json: unknown field \"nme\"", "json: unknown field \"nme\""),
        ] {
            assert_eq!(reason(error), expected);
        }
    }
}
