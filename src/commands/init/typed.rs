//! Kamus parsed every value as JSON if it could, and applications rely on the resulting types. We
//! keep those types wherever that changes no value.

use serde::de::IgnoredAny;
use zeroize::Zeroizing;

pub enum Typed<'a> {
    Text(&'a str),
    /// A number, boolean or null unchanged, or a minified object or array.
    Json(Zeroizing<String>),
}

impl<'a> Typed<'a> {
    pub fn of(text: &'a str) -> Self {
        let is_nested = text.trim_start().starts_with(['{', '['])
            && serde_json::from_str::<IgnoredAny>(text).is_ok();
        if is_nested || matches!(text, "true" | "false" | "null") || survives_as_number(text) {
            Self::Json(minify(text))
        } else {
            Self::Text(text)
        }
    }

    pub fn to_json(&self) -> Zeroizing<String> {
        match self {
            Self::Text(text) => serde_json::Value::from(*text).to_string().into(),
            Self::Json(json) => json.clone(),
        }
    }
}

/// Whether `text` survives a round trip through a double. Outside this range, JavaScript prints an
/// exponent.
fn survives_as_number(text: &str) -> bool {
    let survives = |number: f64| (1e-6..1e21).contains(&number.abs()) && number.to_string() == text;
    text == "0" || text.parse().is_ok_and(survives)
}

/// Works on the text, so numbers keep their digits and keys their order.
fn minify(json: &str) -> Zeroizing<String> {
    let (mut in_string, mut escaped) = (false, false);
    let mut minified = Zeroizing::new(json.to_owned());
    minified.retain(|c| {
        in_string ^= c == '"' && !escaped;
        escaped = in_string && c == '\\' && !escaped;
        in_string || !c.is_ascii_whitespace()
    });
    minified
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_space_between_tokens_goes() {
        let json = Typed::of(" { \"a \\\" b\\\\\" : [ 1.50 ,\n\"\\\\ \" ] }\n").to_json();
        assert_eq!(*json, r#"{"a \" b\\":[1.50,"\\ "]}"#);
    }
}
