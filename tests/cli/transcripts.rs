//! Sessions at a terminal, in `tests/transcripts`. Each runs in a copy of the folder `NAME.in`.

use crate::support::{Runner, absent, assert_has, kamus};

#[test]
fn the_commands_answer_as_the_transcripts_say() {
    trycmd::TestCases::new()
        .register_bin("kamus", std::path::Path::new(env!("CARGO_BIN_EXE_kamus")))
        .env("KUBECONFIG", absent("kubeconfig"))
        .env("KAMUS_KEY", "")
        .case("tests/transcripts/*.md");
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = kamus("completions bash").run().ok();
    let complete = |words: &str, position| {
        let ask = format!(
            "{script}\nCOMP_WORDS=({words}); COMP_CWORD={position}; _kamus kamus \"${{COMP_WORDS[-1]}}\"; echo $COMPREPLY"
        );
        std::process::Command::new("bash").feed(ask).ok()
    };
    assert_eq!(complete("kamus reen", 1), "reencrypt\n");
    assert_eq!(complete("kamus seal --from-l", 2), "--from-literal\n");
    for shell in ["zsh", "fish", "powershell"] {
        assert_has(&kamus(&format!("completions {shell}")).run().ok(), "forbid-key");
    }
}
