//! The five formats of Kamus's init container, byte for byte where Kamus's were right.

use zeroize::Zeroizing;

use super::folders::TEMPLATE;
use super::script::{self, TemplateError};
use super::typed::Typed;
use crate::types::secret::Plaintext;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// One file for each key, with its exact bytes.
    Files,
    OneFile(Syntax),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Cfg,
    CfgStrict,
    Custom,
}

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("{key:?} {problem}, which this format cannot hold. Use -f {instead}")]
    CannotHold { key: String, problem: &'static str, instead: &'static str },
    #[error("the format custom needs a file {TEMPLATE} in one of the encrypted folders")]
    NoTemplate,
    #[error("{TEMPLATE}: {0}")]
    Template(#[from] TemplateError),
}

pub struct Rendered {
    pub text: Zeroizing<String>,
    pub warnings: Vec<String>,
}

impl Format {
    pub fn from_name(name: &str) -> Option<Self> {
        Some(Self::OneFile(match name.to_lowercase().as_str() {
            "files" => return Some(Self::Files),
            "json" => Syntax::Json,
            "cfg" => Syntax::Cfg,
            "cfg-strict" => Syntax::CfgStrict,
            "custom" => Syntax::Custom,
            _ => return None,
        }))
    }
}

pub fn render(
    syntax: Syntax,
    values: &[(&str, Plaintext)],
    template: Option<&str>,
) -> Result<Rendered, FormatError> {
    let mut typed = Vec::new();
    for (key, value) in values {
        let text = std::str::from_utf8(value.expose());
        typed.push((
            *key,
            Typed::of(text.map_err(|_| cannot_hold(key, "is not UTF-8 text", "files"))?),
        ));
    }
    let mut rendered = Rendered { text: Zeroizing::default(), warnings: Vec::new() };
    match syntax {
        Syntax::Json => rendered.text = json(&typed),
        Syntax::Custom => {
            rendered.text = script::run(template.ok_or(FormatError::NoTemplate)?, &typed)?;
        }
        Syntax::Cfg | Syntax::CfgStrict => {
            for (key, value) in &typed {
                add_line(&mut rendered, key, value, syntax == Syntax::CfgStrict)?;
            }
        }
    }
    Ok(rendered)
}

fn json(values: &[(&str, Typed<'_>)]) -> Zeroizing<String> {
    let mut text = Zeroizing::new(String::from("{ "));
    for (position, (key, value)) in values.iter().enumerate() {
        let start = if position == 0 { "\n    " } else { ",\n    " };
        text.extend([start, &Typed::Text(key).to_json(), ":", &value.to_json()]);
    }
    text.push_str("\n}");
    text
}

/// Neither format has escapes, and their readers expect none.
fn add_line(
    out: &mut Rendered,
    key: &str,
    value: &Typed<'_>,
    quoted: bool,
) -> Result<(), FormatError> {
    const BREAKS: [char; 2] = ['\r', '\n'];
    let refuse = |problem| Err(cannot_hold(key, problem, "json, or -f files"));
    let (quote, text) = match value {
        _ if key.contains(['=', '\r', '\n']) => {
            return refuse("has '=' or a line break in its name");
        }
        Typed::Json(json) => ("", json.as_str()),
        Typed::Text(text) if quoted && text.contains('"') => {
            return refuse("has a double quote in it");
        }
        Typed::Text(text) if quoted => ("\"", *text),
        Typed::Text(text) if text.trim_end_matches(BREAKS).contains(BREAKS) => {
            return refuse("has a line break in it");
        }
        Typed::Text(text) => {
            // Usually left by `echo`. Applications have been reading the value without it.
            if text.ends_with(BREAKS) {
                out.warnings
                    .push(format!("{key:?} ends in a line break, which a reader of cfg will miss"));
            }
            ("", *text)
        }
    };
    out.text.extend([key, "=", quote, text, quote, "\n"]);
    Ok(())
}

fn cannot_hold(key: &str, problem: &'static str, instead: &'static str) -> FormatError {
    FormatError::CannotHold { key: key.into(), problem, instead }
}
