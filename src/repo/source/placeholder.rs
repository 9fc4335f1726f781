//! Text that stands in for a secret. `check` passes it, and `seal` is wary of it.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};

/// A variable that a tool fills in later. One with a default or a quoted literal doesn't match, since
/// that could be a secret.
const VARIABLE: &str = r#"\$?\$\{[A-Za-z_][[:word:].]*(?::?[-=]|:?\?[^}]*|:=(?:""|''))?\}|\$\([A-Za-z_][[:word:].]*\)|\$?\{\{-?\s*[.$(A-Za-z_](?:[^}]|\}[^}])*\}\}|[#%]\{[A-Za-z_][[:word:].]*\}#?"#;
/// An address in a secret manager.
const ADDRESS: &str = r"(?:op|ref\+[a-z0-9]+|secretref\+[a-z0-9]+|sm|berglas|bws|infisical)://\S+|vault:[[:word:]./-]+#\S+|<path:[^<>\s]+>|arn:aws[a-z-]*:(?:secretsmanager|ssm):\S+";
const PLACEHOLDER: &str = r"<[A-Za-z][[:word:] .:/-]*>|\$[A-Z][A-Z_]*|__[A-Z][A-Z0-9_]*__|[xX]{3,}|\*{3,}|\.{3}|(?i:change[-_ ]?(?:me|this)|replace[-_ ]?(?:me|this)|placeholder|redacted|todo|tbd|(?:your|insert|put)[-_ ][a-z_ -]*here)|(?:YOUR|REPLACE|CHANGE)_[A-Z_]+";
const SOPS_VALUE: &str = r"ENC\[AES256_GCM,data:[^\]\s]*\]";
const OTHER_CIPHERTEXT: &str = r"ENC\[(?:PKCS7|GPG),[^\]]+\]|EJ\[1:\S+\]|vault:v[0-9]+:[[:word:]+/=]+|\{cipher\}\S+|encrypted:B[[:alnum:]+/]{120,}=*|\$ANSIBLE_VAULT;\S+[\s[:xdigit:]]*|(?s:-----BEGIN (?:AGE ENCRYPTED FILE|PGP MESSAGE)-----.*-----|age-encryption\.org/v1\n.*|\x00GITCRYPT\x00.*|# STRONGBOX ENCRYPTED RESOURCE.*)";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NonSecret {
    Reference,
    Placeholder,
    SopsValue,
    /// Another tool's ciphertext, or a whole SOPS file.
    Ciphertext,
}

#[expect(clippy::expect_used, reason = "the patterns are constant, and the tests compile them")]
static WHOLE: LazyLock<RegexSet> = LazyLock::new(|| {
    let references = format!(r"(?:{VARIABLE})(?:[\s:/@._-]*(?:{VARIABLE}))*|{ADDRESS}");
    let patterns = [&references, PLACEHOLDER, SOPS_VALUE, OTHER_CIPHERTEXT];
    RegexSet::new(patterns.map(|pattern| format!("^(?:{pattern})$"))).expect("valid patterns")
});

#[expect(clippy::expect_used, reason = "the pattern is constant, and the tests compile it")]
static ANYWHERE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("{VARIABLE}|^(?:{ADDRESS})$")).expect("a valid pattern"));

#[expect(clippy::expect_used, reason = "the pattern is constant, and the tests compile it")]
static QUOTED_DEFAULT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\bdefault[\s(]+["'][^"']"#).expect("a valid pattern"));

impl NonSecret {
    /// `None` unless all of `value` matches, since a password may hold the same characters.
    pub fn of(value: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(value);
        if text.contains("ENC[AES256_GCM,")
            && ["sops_mac", "sops:", "\"sops\"", "[sops]"].iter().any(|it| text.contains(it))
        {
            return Some(Self::Ciphertext);
        }
        // These references bring their own value.
        if text.contains("ref+echo://") || text.contains("{{") && QUOTED_DEFAULT.is_match(&text) {
            return None;
        }
        let kinds = [Self::Reference, Self::Placeholder, Self::SopsValue, Self::Ciphertext];
        WHOLE.matches(text.trim()).iter().next().map(|position| kinds[position])
    }
}

/// Whether some part of `value` looks like what a tool would fill in.
pub fn holds_reference(value: &[u8]) -> bool {
    // Most values have none of these, and compiling the pattern takes longer than sealing them.
    let has_marker =
        |text: &&str| ["${", "$(", "{{", "#{", "%{", ":"].iter().any(|it| text.contains(it));
    std::str::from_utf8(value)
        .ok()
        .filter(has_marker)
        .is_some_and(|text| ANYWHERE.is_match(text.trim()))
}

#[cfg(test)]
mod tests {
    use super::NonSecret::*;
    use super::*;

    #[test]
    fn only_a_whole_value_is_a_stand_in() {
        let kinds: [(_, &[_]); 5] = [
            (
                Some(Reference),
                &[
                    "${DB_PASSWORD}",
                    "${A}:${B}",
                    "${A:=}",
                    "$(TOKEN)",
                    "{{ .Values.p | b64enc }}",
                    "{{- include \"a\" . -}}",
                    "{{ random('[0-9a-f]{128}') }}",
                    "${{ secrets.X }}",
                    "#{Token}#",
                    "op://vault/item/field\n",
                    "ref+vault://a/b#c",
                    "vault:secret/data/a#b",
                    "<path:secret/data/a#b>",
                ],
            ),
            (
                Some(Placeholder),
                &[
                    "<your password>",
                    "$PASSWORD",
                    "CHANGE_ME",
                    "changeme",
                    "xxxx",
                    "your-token-here",
                ],
            ),
            (Some(SopsValue), &["ENC[AES256_GCM,data:eA==,iv:eA==,tag:eA==,type:str]"]),
            (
                Some(Ciphertext),
                &[
                    "$ANSIBLE_VAULT;1.1;AES256\n3132",
                    "vault:v1:eA==",
                    "a: ENC[AES256_GCM,data:x]\nsops:\n  mac: x",
                ],
            ),
            (
                None,
                &[
                    "hunter2",
                    "pa${ss}word",
                    "${A}hunter2",
                    "${A:=hunter2}",
                    "$ecret",
                    "$3CRET",
                    "{{ \"hunter2\" | b64enc }}",
                    "{{a}}hunter2{{b}}",
                    "postgres://app:${PW}@db",
                    "ENC[hunter2]",
                    "<a>hunter2<b>",
                    "changeme123",
                    "op://a hunter2",
                    "ref+echo://hunter2",
                    "{{ .Values.p | default \"hunter2\" }}",
                    "$ANSIBLE_VAULT;1.1;AES256\n3132\nhunter2",
                    "-----BEGIN PGP MESSAGE-----\neA==\n-----END PGP MESSAGE-----\nhunter2",
                ],
            ),
        ];
        for (expected, values) in kinds {
            values
                .iter()
                .for_each(|value| assert_eq!(NonSecret::of(value.as_bytes()), expected, "{value}"));
        }
    }

    #[test]
    fn a_reference_may_be_part_of_a_value() {
        let holds = |value: &str| holds_reference(value.as_bytes());
        assert!(
            ["postgres://app:${PW}@db", "a {{ .Values.p }}", "op://v/i/f"].into_iter().all(holds)
        );
        assert!(!["pa$$w{rd}", "https://example.com", "{\"a\":{\"b\":1}}"].into_iter().any(holds));
    }
}
