//! Runs an EJS template in QuickJS, which can reach no file and no network.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rquickjs::context::EvalOptions;
use rquickjs::{Context, Ctx, Function, Runtime};
use zeroize::Zeroizing;

use super::ejs::{self, Unclosed};
use super::typed::Typed;
use crate::util::text::decode_base64;

const MEMORY_BYTES: usize = 64 * 1024 * 1024;
const TIME: Duration = Duration::from_secs(5);
const FILE_NAME: &str = "template";

/// A thrown error's message can be made from a value, so only its class and line are kept.
#[derive(Debug, thiserror::Error)]
pub enum TemplateError {
    #[error(transparent)]
    Unclosed(#[from] Unclosed),
    #[error("{}{problem}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
    Threw { line: Option<usize>, problem: &'static str },
    #[error("it ran for longer than the limit of {} s; look for an endless loop", TIME.as_secs())]
    TooSlow,
}

pub fn run(
    template: &str,
    values: &[(&str, Typed<'_>)],
) -> Result<Zeroizing<String>, TemplateError> {
    let compiled = ejs::compile(template)?;
    let no_memory = |_| TemplateError::Threw { line: None, problem: advice_for("InternalError") };
    let runtime = Runtime::new().map_err(no_memory)?;
    let deadline = Instant::now() + TIME;
    runtime.set_memory_limit(MEMORY_BYTES);
    runtime.set_interrupt_handler(Some(Box::new(move || Instant::now() > deadline)));
    Context::full(&runtime).map_err(no_memory)?.with(|js| {
        evaluate(&js, &compiled.code, values).map_err(|_| {
            if Instant::now() > deadline {
                return TemplateError::TooSlow;
            }
            let thrown = js.catch();
            let field = |name: &str| thrown.as_object()?.get::<_, String>(name).ok();
            let line = field("stack").and_then(|stack| {
                let place = stack.split_once(&format!("{FILE_NAME}:"))?.1;
                let line: usize =
                    place.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
                compiled.lines.get(line.checked_sub(1)?).or(compiled.lines.last()).copied()
            });
            TemplateError::Threw { line, problem: advice_for(&field("name").unwrap_or_default()) }
        })
    })
}

fn evaluate(
    js: &Ctx<'_>,
    code: &str,
    values: &[(&str, Typed<'_>)],
) -> rquickjs::Result<Zeroizing<String>> {
    let mut options = EvalOptions::default();
    (options.strict, options.filename) = (false, Some(FILE_NAME.into()));
    let script = format!("(function (locals, __raw, __escaped) {{ with (locals) {{ {code} }} }})");
    let template: Function<'_> = js.eval_with_options(script, options)?;
    let variables = std::env::vars_os();
    let variables =
        variables.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let environment = serde_json::json!(variables.collect::<BTreeMap<_, _>>()).to_string();
    let (decode, encode) = (Function::new(js.clone(), decode)?, Function::new(js.clone(), encode)?);
    let render: Function<'_> = js.eval(include_str!("script.js"))?;
    render
        .call::<_, String>((template, secrets(values).as_str(), environment, decode, encode))
        .map(Into::into)
}

fn secrets(values: &[(&str, Typed<'_>)]) -> Zeroizing<String> {
    let mut json = Zeroizing::new(String::from("{"));
    for (position, (key, value)) in values.iter().enumerate() {
        // EJS writes nothing for null, which would lose the value.
        let is_null = matches!(value, Typed::Json(json) if **json == "null");
        let value = if is_null { &Typed::Text("null") } else { value };
        let comma = if position == 0 { "" } else { "," };
        json.extend([comma, &Typed::Text(key).to_json(), ":", &value.to_json()]);
    }
    json.push('}');
    json
}

/// `Buffer.from(text, encoding)`.
fn decode(text: String, encoding: String) -> Option<Vec<u8>> {
    match encoding.as_str() {
        "utf8" | "utf-8" => Some(text.into()),
        "base64" => decode_base64(text.as_bytes()).map(|bytes| bytes.to_vec()),
        _ => None,
    }
}

/// `buffer.toString(encoding)`.
fn encode(bytes: Vec<u8>, encoding: String) -> Option<String> {
    match encoding.as_str() {
        "utf8" | "utf-8" => String::from_utf8(bytes).ok(),
        "ascii" => String::from_utf8(bytes).ok().filter(|text| text.is_ascii()),
        "base64" => Some(STANDARD.encode(bytes)),
        "hex" => Some(hex::encode(&bytes)),
        _ => None,
    }
}

fn advice_for(class: &str) -> &'static str {
    match class {
        "SyntaxError" => "SyntaxError; check the JavaScript there, or the JSON that it parses",
        "ReferenceError" => {
            "ReferenceError; a template knows only secrets, stringifyIfJson, Buffer.from, \
             process.env and JavaScript's built-ins"
        }
        "TypeError" => {
            "TypeError; check that each key that it uses exists, and has the expected type"
        }
        "RangeError" => {
            "RangeError; look for endless recursion, or bytes that don't fit their encoding"
        }
        "InternalError" => "it needs more than the limit of 64 MiB of memory",
        _ => {
            "it failed or ran out of memory; a thrown message is withheld, because it could quote a value"
        }
    }
}
