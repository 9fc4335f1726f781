//! From a SealedSecret's Go template to one of ours, where ours can say the same.

use std::collections::BTreeMap;

use crate::repo::diagnostic::{Finding, Rule};
use crate::resource::{Template, TemplateError};
use crate::types::limits;
use crate::types::names::showable_key;
use crate::types::secret::Plaintext;

/// What Go's templates count as space.
const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

/// Each message completes "the template NAME …", and quotes none of the template's text.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Untranslatable {
    #[error("uses {0}, which has no counterpart")]
    Function(String),
    #[error("has an action that is more than a value with functions, or is not valid")]
    Action,
    #[error("names {0}, which is no key of encryptedData")]
    UnknownKey(String),
    #[error(
        "has the name of a value, and which of the two wins depends on the version of Sealed Secrets"
    )]
    Shadows,
    #[error("puts {0} through {1}, which gives other bytes here for this value")]
    Differs(String, &'static str),
    #[error("{0}")]
    Invalid(TemplateError),
}

pub fn untranslatable(name: &str, cause: &Untranslatable) -> Finding {
    Rule::Unsupported
        .finding(format_args!("the template {} {cause}", showable_key(name)))
        .help("Write that KamusSecret by hand, or pass --from-cluster to seal what the template gives today")
}

pub struct Translation {
    pub text: String,
    tags: Vec<Tag>,
}

struct Tag {
    key: String,
    functions: Vec<&'static Function>,
}

struct Function {
    name: &'static str,
    filter: &'static str,
    /// The inputs for which Go's function and our filter give the same bytes. `None` means all.
    agrees_on: Option<fn(&str) -> bool>,
}

#[rustfmt::skip]
static FUNCTIONS: [Function; 6] = [
    Function { name: "b64enc", filter: "base64", agrees_on: None },
    Function { name: "trim", filter: "trim", agrees_on: Some(|it| it.trim() == it.trim_ascii()) },
    Function { name: "toJson", filter: "json", agrees_on: Some(|it| is_plain_json(it) && !it.contains(['<', '>', '&'])) },
    Function { name: "toRawJson", filter: "json", agrees_on: Some(is_plain_json) },
    Function { name: "quote", filter: "json", agrees_on: Some(|it| it.chars().all(|c| c.is_ascii_graphic() || SPACE.contains(&c))) },
    Function { name: "urlquery", filter: "urlencode", agrees_on: Some(|it| !it.contains(' ')) },
];

/// Go escapes U+2028 and U+2029, and its versions differ on backspace and form feed.
fn is_plain_json(text: &str) -> bool {
    !text.contains(['\u{8}', '\u{c}', '\u{2028}', '\u{2029}'])
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Token<'a> {
    /// A field, with its dot, or a function.
    Word(&'a str),
    Text(&'a str),
    Sign(char),
}

pub fn translate(
    name: &str,
    source: &str,
    has_value: impl Fn(&str) -> bool,
) -> Result<Translation, Untranslatable> {
    if has_value(name) {
        return Err(Untranslatable::Shadows);
    }
    let mut translation = Translation { text: String::new(), tags: Vec::new() };
    // Literal text is escaped only once it is whole, since `<` and `%` may come from two places.
    let mut literal = String::new();
    let mut rest = source;
    while let Some((before, action)) = rest.split_once("{{") {
        let trimmed = action.strip_prefix('-').and_then(|it| it.strip_prefix(SPACE));
        literal.push_str(if trimmed.is_some() { before.trim_end_matches(SPACE) } else { before });
        let (tokens, after) = tokenize(trimmed.unwrap_or(action)).ok_or(Untranslatable::Action)?;
        rest = after;
        match tokens[..] {
            [] => {}
            [Token::Text(text)] => literal.push_str(text),
            _ => {
                let (tag, []) = pipeline(&tokens, 0)? else { return Err(Untranslatable::Action) };
                if !has_value(&tag.key) {
                    return Err(Untranslatable::UnknownKey(showable_key(&tag.key)));
                }
                translation.text += &std::mem::take(&mut literal).replace("<%", "<%%");
                translation.text += &tag.text(tag.functions.len());
                translation.tags.push(tag);
            }
        }
    }
    translation.text += &(literal + rest).replace("<%", "<%%");
    Template::parse(&translation.text, has_value).map_err(Untranslatable::Invalid)?;
    Ok(translation)
}

/// `action` starts after `{{`. Returns its tokens, of which a comment has none, and the text after it.
fn tokenize(action: &str) -> Option<(Vec<Token<'_>>, &str)> {
    fn after_end(text: &str) -> Option<&str> {
        let trimming = text.strip_prefix(SPACE).and_then(|it| it.strip_prefix("-}}"));
        trimming.map(|after| after.trim_start_matches(SPACE)).or(text.strip_prefix("}}"))
    }
    if let Some(comment) = action.strip_prefix("/*") {
        return Some((Vec::new(), after_end(comment.split_once("*/")?.1)?));
    }
    let (mut tokens, mut rest) = (Vec::new(), action);
    loop {
        if let Some(after) = after_end(rest) {
            return (!tokens.is_empty()).then_some((tokens, after));
        }
        let is_in_word = |c: char| c.is_ascii_alphanumeric() || "_.$".contains(c);
        let (token, after) = match rest.chars().next()? {
            c if SPACE.contains(&c) => (None, &rest[1..]),
            c @ ('|' | '(' | ')') => (Some(Token::Sign(c)), &rest[1..]),
            quote @ ('"' | '`') => {
                let (text, after) = rest[1..].split_once(quote)?;
                // Escapes are rare here, so they are refused and not interpreted.
                (
                    Some(Token::Text(Some(text).filter(|it| !it.contains(['\\', '\r', '\n']))?)),
                    after,
                )
            }
            c if is_in_word(c) => {
                let (word, after) = rest.split_at(rest.find(|c| !is_in_word(c))?);
                (Some(Token::Word(word)), after)
            }
            _ => return None,
        };
        tokens.extend(token);
        rest = after;
    }
}

type Parsed<'t, 'a> = Result<(Tag, &'t [Token<'a>]), Untranslatable>;

/// A command, and the functions that it is piped through.
fn pipeline<'t, 'a>(tokens: &'t [Token<'a>], depth: usize) -> Parsed<'t, 'a> {
    let (mut tag, mut rest) = match tokens {
        [Token::Word("index"), Token::Word("." | "$"), Token::Text(key), rest @ ..] => {
            (Tag::of(key), rest)
        }
        [Token::Word(name), rest @ ..] if !name.starts_with(['.', '$']) => {
            let function = function(name)?;
            let (mut tag, rest) = operand(rest, depth)?;
            tag.functions.push(function);
            (tag, rest)
        }
        _ => operand(tokens, depth)?,
    };
    while let [Token::Sign('|'), Token::Word(name), after @ ..] = rest {
        tag.functions.push(function(name)?);
        rest = after;
    }
    Ok((tag, rest))
}

fn operand<'t, 'a>(tokens: &'t [Token<'a>], depth: usize) -> Parsed<'t, 'a> {
    match tokens {
        [Token::Word(word), rest @ ..] => {
            let key = word.strip_prefix('$').unwrap_or(word).strip_prefix('.');
            let is_field = |key: &&str| {
                key.starts_with(|c: char| !c.is_ascii_digit()) && !key.contains(['.', '$'])
            };
            Ok((Tag::of(key.filter(is_field).ok_or(Untranslatable::Action)?), rest))
        }
        [Token::Sign('('), inside @ ..] if depth < 8 => match pipeline(inside, depth + 1)? {
            (tag, [Token::Sign(')'), rest @ ..]) => Ok((tag, rest)),
            _ => Err(Untranslatable::Action),
        },
        _ => Err(Untranslatable::Action),
    }
}

fn function(name: &str) -> Result<&'static Function, Untranslatable> {
    FUNCTIONS
        .iter()
        .find(|it| it.name == name)
        .ok_or_else(|| Untranslatable::Function(showable_key(name)))
}

impl Tag {
    fn of(key: &str) -> Self {
        Self { key: key.into(), functions: Vec::new() }
    }

    /// The tag in our syntax, with only its first `count` functions.
    fn text(&self, count: usize) -> String {
        let filters = self.functions[..count].iter().map(|it| format!(" | {}", it.filter));
        format!("<%= {}{} %>", self.key, String::from_iter(filters))
    }
}

impl Translation {
    /// Fails unless Go would give the same bytes for these values.
    pub fn render(
        &self,
        values: &BTreeMap<String, Plaintext>,
    ) -> Result<Plaintext, Untranslatable> {
        let render = |text: &str| {
            let (template, mut budget) = (Template::parse(text, |_| true), limits::PLAINTEXT_BYTES);
            template.and_then(|it| it.render(values, &mut budget)).map_err(Untranslatable::Invalid)
        };
        for tag in &self.tags {
            for (position, function) in tag.functions.iter().enumerate() {
                let input = render(&tag.text(position))?;
                if function
                    .agrees_on
                    .is_some_and(|agrees| !std::str::from_utf8(input.expose()).is_ok_and(agrees))
                {
                    return Err(Untranslatable::Differs(tag.key.clone(), function.name));
                }
            }
        }
        render(&self.text)
    }

    /// Each function whose filter could treat a later value otherwise, with that filter.
    pub fn approximations(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let functions = self.tags.iter().flat_map(|tag| &tag.functions);
        functions.filter(|it| it.agrees_on.is_some()).map(|it| (it.name, it.filter))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_understood_is_refused() {
        for (source, problem) in [
            ("{{ if .a }}x{{ end }}", "uses if,"),
            ("{{ .a | upper }}", "uses upper,"),
            ("{{ printf \"%s\" .a }}", "uses printf,"),
            ("{{ .b }}", "names b,"),
            ("{{ .a | trim | trim | trim | trim | trim }}", "over 4 filters"),
            ("{{ .a.b }}", "an action"),
            ("{{ .a-b }}", "an action"),
            ("{{ . }}", "an action"),
            ("{{ $x := .a }}", "an action"),
            ("{{ .a .a }}", "an action"),
            ("{{ .a | b64enc .a }}", "an action"),
            ("{{ \"a\\n\" }}", "an action"),
            ("{{ /* a */ }}", "an action"),
            ("{{-.a}}", "an action"),
            ("{{ .a", "an action"),
            ("{{}}", "an action"),
            (&format!("{{{{ {} }}}}", "(".repeat(100_000)), "an action"),
        ] {
            let found = translate("url", source, |key| key == "a").err().unwrap().to_string();
            assert!(found.contains(problem), "{source}: {found}");
        }
        assert_eq!(translate("a", "", |_| true).err(), Some(Untranslatable::Shadows));
    }
}
