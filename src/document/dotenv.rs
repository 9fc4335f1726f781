//! `.env` files. Nothing is expanded, and where tools disagree on a form it is refused, not guessed,
//! unless a [`Dialect`] settles it.

use zeroize::Zeroizing;

use super::LineError;
use super::node::SyntaxError;
use crate::types::names::{is_data_key, showable_key};
use crate::types::secret::Plaintext;
use crate::util::text::decode_base64;

#[derive(Debug, Default)]
pub struct Parsed {
    pub variables: Vec<Variable>,
    pub warnings: Vec<LineError>,
}

#[derive(Debug)]
pub struct Variable {
    pub key: String,
    pub line: usize,
    pub value: Plaintext,
}

/// Whose reading settles the forms that tools disagree on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Dialect {
    /// ` #` starts a comment, spaces around a value are dropped, and backticks are quotes
    Dotenv,
    /// The value is the rest of the line, with any quotes
    Kubectl,
}

#[derive(Debug, Default)]
pub struct Problems {
    pub errors: Vec<LineError>,
    /// A dialect would settle some of the errors.
    pub has_ambiguity: bool,
}

enum Problem {
    Ambiguous(String),
    /// Ambiguous, and the next lines are the rest of the secret.
    AmbiguousLines(String),
    Invalid(String),
    /// The rest of the file cannot be read.
    Unclosed(String),
}

const BLANKS: [char; 2] = [' ', '\t'];

pub fn parse(text: &str, dialect: Option<Dialect>) -> Result<Parsed, Problems> {
    let text = Zeroizing::new(text.replace("\r\n", "\n"));
    let sole_problem = |error| Problems { errors: vec![error], has_ambiguity: false };
    if let Some(at) = text.find(['\r', '\0']) {
        let message =
            "it has a lone carriage return or a NUL. Save the file with LF or CRLF line ends";
        let line = 1 + text[..at].matches('\n').count();
        return Err(sole_problem(LineError { line, message: message.into() }));
    }

    let (mut parsed, mut problems) = (Parsed::default(), Problems::default());
    let mut follows_invalid_line = false;
    let mut rest = text.as_str();
    let mut line = 1;
    while !rest.is_empty() {
        let (first, mut after) = first_line(rest);
        let first = first.trim_start_matches(BLANKS);
        if !first.is_empty() && !first.starts_with('#') {
            let mut report = |message| problems.errors.push(LineError { line, message });
            match assignment(rest, line, dialect, &mut parsed) {
                Ok(end) => after = end,
                Err(_) if SyntaxError::starts_conflict(first) => {
                    return Err(sole_problem(SyntaxError::Conflict(line).into()));
                }
                // These lines may be the rest of a secret, so not even a key is shown.
                Err(Problem::Unclosed(_)) if follows_invalid_line => {
                    report("its quote is not closed".into());
                    break;
                }
                Err(_) if follows_invalid_line => report("it cannot be read either".into()),
                Err(Problem::Ambiguous(message)) => {
                    report(message);
                    problems.has_ambiguity = true;
                }
                Err(Problem::AmbiguousLines(message)) => {
                    report(message);
                    problems.has_ambiguity = true;
                    break;
                }
                Err(Problem::Invalid(message)) => {
                    report(message);
                    follows_invalid_line = true;
                }
                Err(Problem::Unclosed(message)) => {
                    report(message);
                    break;
                }
            }
        }
        line += rest[..rest.len() - after.len()].matches('\n').count();
        rest = after;
    }
    if problems.errors.is_empty() { Ok(parsed) } else { Err(problems) }
}

/// Parses one assignment, and returns the text after it.
fn assignment<'a>(
    text: &'a str,
    line: usize,
    dialect: Option<Dialect>,
    parsed: &mut Parsed,
) -> Result<&'a str, Problem> {
    // Such a line may be the middle of a secret, so none of it is shown.
    let Some((name, _)) = first_line(text).0.split_once('=') else {
        return Err(Problem::Invalid(
            "it is not KEY=VALUE. A value of several lines needs quotes".into(),
        ));
    };
    let key = name.trim_matches(BLANKS);
    let exported = key.strip_prefix("export").filter(|key| key.starts_with(BLANKS));
    let key = exported.unwrap_or(key).trim_start_matches(BLANKS);
    if !is_data_key(key) {
        let key = showable_key(key);
        return Err(Problem::Invalid(format!(
            "\"{key}\" is not a valid key. Use letters, digits, '-', '_' and '.'"
        )));
    }

    let typed = &text[name.len() + 1..];
    if is_base64_tail(first_line(typed).0, parsed.variables.last()) {
        return Err(Problem::Invalid("it is ambiguous: it looks like the end of a base64 value. Put quotes around a value of several lines".into()));
    }
    let trimmed = typed.trim_start_matches(BLANKS);
    let read = match (dialect, trimmed.chars().next()) {
        (Some(Dialect::Kubectl), _) => Ok(Value::of_line(typed, |line| line)),
        (_, Some(quote @ ('"' | '\''))) | (Some(Dialect::Dotenv), Some(quote @ '`')) => {
            quoted(&trimmed[1..], quote, dialect.is_some())
        }
        (Some(Dialect::Dotenv), _) => Ok(Value::of_line(typed, without_comment)),
        // In `KEY = value`, the spaces are not part of the value.
        (None, _) if name.ends_with(BLANKS) => unquoted(trimmed),
        (None, _) => unquoted(typed),
    };
    let Value { text, had_escapes, after } =
        read.map_err(|(kind, problem)| kind(format!("the value of {key} {problem}")))?;
    if had_escapes {
        let message = format!(
            "in the value of {key}, a backslash was read as an escape. To keep it as typed, use single quotes"
        );
        parsed.warnings.push(LineError { line, message });
    }
    parsed.variables.push(Variable {
        key: key.into(),
        line,
        value: Plaintext::new(text.as_bytes()),
    });
    Ok(after)
}

/// The last line of wrapped base64 reads as `KEY=` or `KEY==`, and its "key" would be committed.
fn is_base64_tail(value: &str, previous: Option<&Variable>) -> bool {
    let is_full_line = |line: &[u8]| {
        [64, 76].contains(&line.len())
            && !line.iter().all(u8::is_ascii_hexdigit)
            && !line.ends_with(b"=")
            && decode_base64(line).is_some()
    };
    value == "="
        || (value.is_empty()
            && previous.is_some_and(|previous| is_full_line(previous.value.expose())))
}

struct Value<'a> {
    text: Zeroizing<String>,
    had_escapes: bool,
    after: &'a str,
}

/// The kind of a problem, and a text that completes "the value …".
type ValueProblem = (fn(String) -> Problem, &'static str);

impl<'a> Value<'a> {
    fn of_line(text: &'a str, part: fn(&str) -> &str) -> Self {
        let (line, after) = first_line(text);
        Self { text: part(line).to_owned().into(), had_escapes: false, after }
    }
}

fn without_comment(line: &str) -> &str {
    let comment = [" #", "\t#"].iter().filter_map(|start| line.find(start)).min();
    line[..comment.unwrap_or(line.len())].trim()
}

fn unquoted(text: &str) -> Result<Value<'_>, ValueProblem> {
    let (value, after) = first_line(text);
    let is_between =
        |open, close| value.len() > 1 && value.starts_with(open) && value.ends_with(close);
    if value.contains(" #") || value.contains("\t#") {
        Err((
            Problem::Ambiguous,
            "is ambiguous: ` #` may start a comment, or be part of it. Put the value in single quotes",
        ))
    } else if value.trim() != value {
        Err((
            Problem::Ambiguous,
            "is ambiguous: it starts or ends with a space. Remove that, or put the value in single quotes",
        ))
    } else if is_between('`', '`') || is_between('“', '”') || is_between('‘', '’') {
        Err((
            Problem::Ambiguous,
            "is ambiguous: the marks around it may be meant as quotes. Put the value in single quotes",
        ))
    } else {
        Ok(Value { text: value.to_owned().into(), had_escapes: false, after })
    }
}

/// `text` starts after the opening quote. With `is_settled`, a backslash that is no escape just stays.
fn quoted(text: &str, quote: char, is_settled: bool) -> Result<Value<'_>, ValueProblem> {
    const UNCLOSED: ValueProblem = (
        Problem::Unclosed,
        "has no closing quote. If the quote is part of it, put it in the other kind",
    );
    let mut value = Zeroizing::new(String::new());
    let mut characters = text.chars();
    let (mut had_escapes, mut had_backslash) = (false, false);
    loop {
        match characters.next().ok_or(UNCLOSED)? {
            c if c == quote => break,
            '\\' if quote == '"' => match characters.next().ok_or(UNCLOSED)? {
                '"' => value.push('"'),
                c @ ('n' | 'r' | 't' | '\\' | '$') => {
                    had_escapes = true;
                    value.push(match c {
                        'n' => '\n',
                        'r' => '\r',
                        't' => '\t',
                        itself => itself,
                    });
                }
                '\n' if !is_settled => {
                    return Err((
                        Problem::AmbiguousLines,
                        "is ambiguous: a backslash ends a line of it. Use single quotes",
                    ));
                }
                other => {
                    had_backslash = true;
                    value.extend(['\\', other]);
                }
            },
            c => value.push(c),
        }
    }

    let (tail, after) = first_line(characters.as_str());
    let comment = tail.trim_start_matches(BLANKS);
    if !(comment.is_empty() || comment.starts_with('#') && tail.starts_with(BLANKS)) {
        return Err((
            Problem::Invalid,
            "has text after its closing quote. If a quote is part of it, put it in the other kind",
        ));
    }
    if had_escapes && had_backslash && !is_settled {
        let spans_lines = after.len() < first_line(text).1.len();
        return Err((
            if spans_lines { Problem::AmbiguousLines } else { Problem::Ambiguous },
            "is ambiguous: some of its backslashes are escapes, and some are not. Use single quotes",
        ));
    }
    Ok(Value { text: value, had_escapes, after })
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_taken_as_typed() {
        for (line, value) in [
            ("K=", ""),
            ("K=pa$word1 ${HOME} $(id)", "pa$word1 ${HOME} $(id)"),
            (r"K=C:\new\", r"C:\new\"),
            ("K=#a#b==", "#a#b=="),
            ("K=it's \"so\"", "it's \"so\""),
            ("  export\tK = é 日本", "é 日本"),
            (r"K=' a\n$b # '  # why", r" a\n$b # "),
            (r#"K="a\"b\\c\$d\ne""#, "a\"b\\c$d\ne"),
            (r#"K="C:\dir""#, r"C:\dir"),
            ("K=\"a\r\n\r\n# b\r\nL=c\"", "a\n\n# b\nL=c"),
        ] {
            let parsed =
                parse(&format!("# it's a comment\r\n\r\n{line}\r\nexport=1"), None).unwrap();
            let read: Vec<_> =
                parsed.variables.iter().map(|v| (&*v.key, v.value.expose())).collect();
            assert_eq!(read, [("K", value.as_bytes()), ("export", b"1")], "{line}");
        }
    }

    #[test]
    fn every_ambiguous_line_is_named_and_a_dialect_settles_them_all() {
        let text = "A=x # note\nB= y \nC='z' # note\nD=`#`\nE=a#b\n";
        let problems = parse(text, None).unwrap_err();
        assert_eq!(Vec::from_iter(problems.errors.iter().map(|it| it.line)), [1, 2, 4]);
        let values = |dialect| {
            let variables = parse(text, Some(dialect)).unwrap().variables;
            Vec::from_iter(
                variables.iter().map(|it| String::from_utf8_lossy(it.value.expose()).into_owned()),
            )
        };
        assert_eq!(values(Dialect::Dotenv), ["x", "y", "z", "#", "a#b"]);
        assert_eq!(values(Dialect::Kubectl), ["x # note", " y ", "'z' # note", "`#`", "a#b"]);
    }

    #[test]
    fn after_a_broken_line_no_key_is_shown() {
        let problems =
            parse("K=-----BEGIN\nhunter2\nhunter2+x=y\nhunter2=a #\n", None).unwrap_err();
        assert!(problems.errors.len() == 3 && !format!("{problems:?}").contains("hunter2"));
        for text in ["K=\"\\n\\d\nhunter2+x=\n\"", "K=\"a\\\nhunter2+x=\n\""] {
            let problems = parse(text, None).unwrap_err();
            assert!(problems.has_ambiguity && !format!("{problems:?}").contains("hunter2"));
        }
    }

    #[test]
    fn what_tools_disagree_on_is_refused_with_its_line_and_no_value() {
        for (line, cause) in [
            ("K=hunter2 # why", "K is ambiguous"),
            ("K=hunter2 ", "K is ambiguous"),
            ("K= hunter2", "K is ambiguous"),
            ("K=`hunter2`", "K is ambiguous"),
            ("K=“hunter2”", "K is ambiguous"),
            (r#"K="C:\hunter2\new""#, "K is ambiguous"),
            ("K=\"hunter2", "K has no closing quote"),
            ("K='hunter2'#x", "K has text after"),
            ("K=\"hunter2\nL=\"x\"", "K has text after"),
            ("hunter2==", "the end of a base64 value"),
            ("hunter2", "not KEY=VALUE"),
            ("K: hunter2=x", "not a valid key"),
            ("K=a\rL=hunter2", "carriage return"),
            ("<<<<<<< HEAD\nK=hunter2", "conflict markers"),
        ] {
            let error =
                parse(&format!("A='1\n2'\n{line}\n"), None).unwrap_err().errors[0].to_string();
            assert!(
                error.starts_with("line 3: ")
                    && error.contains(cause)
                    && !error.contains("hunter2"),
                "{error}"
            );
        }
    }
}
