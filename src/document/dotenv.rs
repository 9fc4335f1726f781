//! `.env` files. Nothing is expanded, and where tools disagree on a form it is refused, not guessed.

use zeroize::Zeroizing;

use super::Diagnostic;
use crate::names::{is_data_key, showable_key};
use crate::secret::Plaintext;
use crate::text::decode_base64;

#[derive(Debug, Default)]
pub struct Parsed {
    pub variables: Vec<Variable>,
    pub warnings: Vec<Diagnostic>,
}

#[derive(Debug)]
pub struct Variable {
    pub key: String,
    pub line: usize,
    pub value: Plaintext,
}

const BLANKS: [char; 2] = [' ', '\t'];

pub fn parse(text: &str) -> Result<Parsed, Diagnostic> {
    let text = Zeroizing::new(text.replace("\r\n", "\n"));
    if let Some(at) = text.find(['\r', '\0']) {
        let message =
            "it has a lone carriage return or a NUL. Save the file with LF or CRLF line ends";
        return Err(Diagnostic {
            line: 1 + text[..at].matches('\n').count(),
            message: message.into(),
        });
    }

    let mut parsed = Parsed::default();
    let mut rest = text.as_str();
    let mut line = 1;
    while !rest.is_empty() {
        let first = first_line(rest).0.trim_start_matches(BLANKS);
        let after = match first.is_empty() || first.starts_with('#') {
            true => first_line(rest).1,
            false => assignment(rest, line, &mut parsed)
                .map_err(|message| Diagnostic { line, message })?,
        };
        line += rest[..rest.len() - after.len()].matches('\n').count();
        rest = after;
    }
    Ok(parsed)
}

/// Parses one assignment, and returns the text after it.
fn assignment<'a>(text: &'a str, line: usize, parsed: &mut Parsed) -> Result<&'a str, String> {
    // Such a line may be the middle of a secret, so none of it is shown.
    let Some((name, _)) = first_line(text).0.split_once('=') else {
        return Err("it is not KEY=VALUE. A value of several lines needs quotes".into());
    };
    let key = name.trim_matches(BLANKS);
    let exported = key.strip_prefix("export").filter(|key| key.starts_with(BLANKS));
    let key = exported.unwrap_or(key).trim_start_matches(BLANKS);
    if !is_data_key(key) {
        let key = showable_key(key);
        return Err(format!("\"{key}\" is not a valid key. Use letters, digits, '-', '_' and '.'"));
    }

    let typed = &text[name.len() + 1..];
    if is_base64_tail(first_line(typed).0, parsed.variables.last()) {
        return Err("it is ambiguous: it looks like the end of a base64 value. Put quotes around a value of several lines".into());
    }
    let trimmed = typed.trim_start_matches(BLANKS);
    let read = match trimmed.chars().next() {
        Some(quote @ ('"' | '\'')) => quoted(&trimmed[1..], quote),
        // In `KEY = value`, the spaces are not part of the value.
        _ if name.ends_with(BLANKS) => unquoted(trimmed),
        _ => unquoted(typed),
    };
    let Value { text, had_escapes, after } =
        read.map_err(|problem| format!("the value of {key} {problem}"))?;
    if had_escapes {
        let message = format!(
            "in the value of {key}, a backslash was read as an escape. To keep it as typed, use single quotes"
        );
        parsed.warnings.push(Diagnostic { line, message });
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

fn unquoted(text: &str) -> Result<Value<'_>, &'static str> {
    let (value, after) = first_line(text);
    let is_between =
        |open, close| value.len() > 1 && value.starts_with(open) && value.ends_with(close);
    if value.contains(" #") || value.contains("\t#") {
        Err(
            "is ambiguous: ` #` may start a comment, or be part of it. Put the value in single quotes",
        )
    } else if value.trim() != value {
        Err(
            "is ambiguous: it starts or ends with a space. Remove that, or put the value in single quotes",
        )
    } else if is_between('`', '`') || is_between('“', '”') || is_between('‘', '’') {
        Err(
            "is ambiguous: the marks around it may be meant as quotes. Put the value in single quotes",
        )
    } else {
        Ok(Value { text: value.to_owned().into(), had_escapes: false, after })
    }
}

/// `text` starts after the opening quote.
fn quoted(text: &str, quote: char) -> Result<Value<'_>, &'static str> {
    const UNCLOSED: &str =
        "has no closing quote. If the quote is part of it, put it in the other kind";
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
                '\n' => {
                    return Err("is ambiguous: a backslash ends a line of it. Use single quotes");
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
        return Err(
            "has text after its closing quote. If a quote is part of it, put it in the other kind",
        );
    }
    if had_escapes && had_backslash {
        return Err(
            "is ambiguous: some of its backslashes are escapes, and some are not. Use single quotes",
        );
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
            let parsed = parse(&format!("# it's a comment\r\n\r\n{line}\r\nexport=1")).unwrap();
            let read: Vec<_> =
                parsed.variables.iter().map(|v| (&*v.key, v.value.expose())).collect();
            assert_eq!(read, [("K", value.as_bytes()), ("export", b"1")], "{line}");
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
        ] {
            let diagnostic = parse(&format!("A='1\n2'\n{line}\n")).unwrap_err().to_string();
            assert!(
                diagnostic.starts_with("line 3: ")
                    && diagnostic.contains(cause)
                    && !diagnostic.contains("hunter2"),
                "{diagnostic}"
            );
        }
    }
}
