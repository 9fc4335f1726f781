//! Compiles an EJS template to JavaScript statements.

use serde_json::Value;

pub struct Compiled {
    /// Calls `__raw` and `__escaped` with what is to be written.
    pub code: String,
    /// For each line of the code, the template's line.
    pub lines: Vec<usize>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {0}: this <% has no %>")]
pub struct Unclosed(usize);

pub fn compile(template: &str) -> Result<Compiled, Unclosed> {
    let mut compiled = Compiled { code: String::new(), lines: Vec::new() };
    let line_of = |rest: &str| 1 + template[..template.len() - rest.len()].matches('\n').count();
    let mut rest = template;
    while let Some((text, tag)) = rest.split_once("<%") {
        let line = line_of(tag);
        if let Some(after) = tag.strip_prefix('%') {
            compiled.text(&format!("{text}<%"), line);
            rest = after;
            continue;
        }
        let slurps = tag.starts_with('_');
        compiled.text(if slurps { text.trim_end_matches([' ', '\t']) } else { text }, line);
        let (inside, after) = tag.split_once("%>").ok_or(Unclosed(line))?;
        let (inside, after) = match inside.split_at_checked(inside.len().saturating_sub(1)) {
            Some((inside, "-")) => (inside, skip_line_break(after)),
            Some((inside, "_")) => (inside, skip_line_break(after.trim_start_matches([' ', '\t']))),
            _ => (inside, after),
        };
        let expression = |code: &'_ str| code.trim_end().trim_end_matches(';').to_owned();
        match inside.split_at_checked(1) {
            Some(("#", _)) => {}
            Some(("-", code)) => {
                compiled.statement(&format!("__raw({}\n)", expression(code)), line)
            }
            Some(("=", code)) => {
                compiled.statement(&format!("__escaped({}\n)", expression(code)), line)
            }
            Some(("_", code)) => compiled.statement(code, line),
            _ => compiled.statement(inside, line),
        }
        rest = after;
    }
    compiled.text(rest, line_of(rest));
    Ok(compiled)
}

impl Compiled {
    fn text(&mut self, text: &str, line: usize) {
        if !text.is_empty() {
            self.statement(&format!("__raw({})", Value::from(text.replace("%%>", "%>"))), line);
        }
    }

    /// Ends each statement with a newline, in case the code ends in a comment.
    fn statement(&mut self, code: &str, line: usize) {
        self.code.extend([";", code, "\n"]);
        self.lines.extend((line..).take(code.matches('\n').count() + 1));
    }
}

fn skip_line_break(text: &str) -> &str {
    ["\r\n", "\r", "\n"].iter().find_map(|end| text.strip_prefix(end)).unwrap_or(text)
}
