//! `templates`: text with tags such as `<%= password | urlencode %>`, and no logic.
//!
//! No error quotes a template's text, which may hold a secret that was pasted by mistake.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use zeroize::Zeroizing;

use crate::types::limits;
use crate::types::names::showable_key;
use crate::types::secret::Plaintext;

/// With the limit on sizes, it bounds the work that one tag can cause.
const MAX_FILTERS: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template(Vec<Part>);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Part {
    Text(String),
    Value { key: String, filters: Vec<Filter> },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Filter {
    UrlEncode,
    Base64,
    Json,
    Trim,
}

/// It completes "templates.NAME …".
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TemplateError {
    #[error("{0}, in line {1}")]
    Tag(TagError, usize),
    #[error("takes the Secret past its limit of {}", limits::describe(limits::PLAINTEXT_BYTES))]
    TooLarge,
    #[error("lacks the value {0}")]
    MissingValue(String),
    #[error("puts {0} through json, but it is not UTF-8 text")]
    NotText(String),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TagError {
    #[error("has a <% that is not <%= KEY %> (write <%% for <% itself)")]
    Malformed,
    #[error("names \"{0}\", which is no key of stringData or data")]
    UnknownKey(String),
    #[error("has a filter that is not urlencode, base64, json or trim")]
    UnknownFilter,
    #[error("has over {MAX_FILTERS} filters in one tag")]
    TooManyFilters,
}

impl Template {
    pub fn parse(text: &str, has_value: impl Fn(&str) -> bool) -> Result<Self, TemplateError> {
        let mut parts = Vec::new();
        let mut rest = text;
        while let Some((before, tag)) = rest.split_once("<%") {
            parts.push(Part::Text(before.into()));
            if let Some(after) = tag.strip_prefix('%') {
                parts.push(Part::Text("<%".into()));
                rest = after;
                continue;
            }
            let at_line = |error| {
                TemplateError::Tag(error, 1 + text[..text.len() - tag.len()].matches('\n').count())
            };
            let inside = tag.strip_prefix('=').and_then(|tag| tag.split_once("%>"));
            let (inside, after) = inside.ok_or_else(|| at_line(TagError::Malformed))?;
            parts.push(Self::tag(inside, &has_value).map_err(at_line)?);
            rest = after;
        }
        parts.push(Part::Text(rest.into()));
        Ok(Self(parts))
    }

    fn tag(inside: &str, has_value: impl Fn(&str) -> bool) -> Result<Part, TagError> {
        let mut words = inside.split('|').map(str::trim);
        let key = words.next().unwrap_or_default();
        if !has_value(key) {
            return Err(TagError::UnknownKey(showable_key(key)));
        }
        let filters = words.map(|name| match name {
            "urlencode" => Ok(Filter::UrlEncode),
            "base64" => Ok(Filter::Base64),
            "json" => Ok(Filter::Json),
            "trim" => Ok(Filter::Trim),
            _ => Err(TagError::UnknownFilter),
        });
        match filters.collect::<Result<Vec<_>, _>>()? {
            filters if filters.len() > MAX_FILTERS => Err(TagError::TooManyFilters),
            filters => Ok(Part::Value { key: key.into(), filters }),
        }
    }

    pub fn uses(&self, wanted: &str) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Value { key, .. } if key == wanted))
    }

    /// The most that [`Self::render`] can give, if no value is longer than `length` says.
    pub fn max_bytes(&self, length: impl Fn(&str) -> usize) -> usize {
        let bytes = self.0.iter().map(|part| match part {
            Part::Text(text) => text.len(),
            Part::Value { key, filters } => {
                filters.iter().fold(length(key), |bytes, filter| filter.max_bytes(bytes))
            }
        });
        bytes.fold(0, usize::saturating_add)
    }

    /// `budget` is how many more bytes may be read and written, by this template and the others.
    pub fn render(
        &self,
        values: &BTreeMap<String, Plaintext>,
        budget: &mut usize,
    ) -> Result<Plaintext, TemplateError> {
        let mut spend = |bytes: usize| {
            *budget = budget.checked_sub(bytes).ok_or(TemplateError::TooLarge)?;
            Ok(())
        };
        let mut output = Zeroizing::new(Vec::new());
        for part in &self.0 {
            let (key, filters) = match part {
                Part::Text(text) => {
                    spend(text.len())?;
                    output.extend_from_slice(text.as_bytes());
                    continue;
                }
                Part::Value { key, filters } => (key, filters),
            };
            let mut value =
                values.get(key).cloned().ok_or_else(|| TemplateError::MissingValue(key.clone()))?;
            spend(value.expose().len())?;
            for filter in filters {
                let before = value.expose().len();
                value = filter
                    .apply(value.expose())
                    .ok_or_else(|| TemplateError::NotText(key.clone()))?;
                spend(value.expose().len().saturating_sub(before))?;
            }
            output.extend_from_slice(value.expose());
        }
        Ok(Plaintext::new(&output[..]))
    }
}

impl Filter {
    fn max_bytes(self, input: usize) -> usize {
        match self {
            Self::UrlEncode => input.saturating_mul(3),
            Self::Base64 => input.div_ceil(3).saturating_mul(4),
            Self::Json => input.saturating_mul(6).saturating_add(2),
            Self::Trim => input,
        }
    }

    fn apply(self, value: &[u8]) -> Option<Plaintext> {
        Some(match self {
            Self::UrlEncode => Plaintext::new(percent_encode(value)),
            Self::Base64 => Plaintext::new(STANDARD.encode(value)),
            Self::Json => {
                Plaintext::new(serde_json::to_vec(std::str::from_utf8(value).ok()?).ok()?)
            }
            Self::Trim => Plaintext::new(value.trim_ascii()),
        })
    }
}

/// All but RFC 3986's unreserved characters, so that the result fits any part of a URL.
fn percent_encode(value: &[u8]) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};

    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    percent_encoding::percent_encode(value, RESERVED).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(text: &str) -> Result<String, String> {
        let values: [(&str, &[u8]); 3] =
            [("a-b.txt", " p@ss/\"é\n".as_bytes()), ("tag", b"<%= tag %>"), ("bin", b"\xff")];
        let values: BTreeMap<_, _> =
            values.map(|(key, value)| (key.to_owned(), Plaintext::new(value))).into();
        let rendered = Template::parse(text, |key| values.contains_key(key))
            .and_then(|it| it.render(&values, &mut 100))
            .map_err(|error| error.to_string())?;
        Ok(String::from_utf8(rendered.expose().into()).unwrap())
    }

    #[test]
    fn filters_apply_in_order_and_nothing_else_is_special() {
        for (template, expected) in [
            ("<%=a-b.txt%>", " p@ss/\"é\n"),
            ("x:<%= a-b.txt | trim | urlencode %>@", "x:p%40ss%2F%22%C3%A9@"),
            ("<%= a-b.txt | json %>", r#"" p@ss/\"é\n""#),
            ("<%= bin | base64 | json %>", "\"/w==\""),
            ("<%% <%= tag %> %> {{ a }} ${a}", "<% <%= tag %> %> {{ a }} ${a}"),
        ] {
            assert_eq!(render(template).unwrap(), expected);
        }
    }

    #[test]
    fn no_value_renders_to_more_than_the_bound() {
        let values = [("a".into(), Plaintext::new([1; 10]))].into();
        for tags in ["<%= a %>x<%= a %>", "<%= a | json %>", "<%= a | urlencode | base64 %>"] {
            let template = Template::parse(tags, |_| true).unwrap();
            assert_eq!(
                template.render(&values, &mut 1000).unwrap().expose().len(),
                template.max_bytes(|_| 10)
            );
        }
    }

    #[test]
    fn a_broken_template_is_named_and_not_quoted() {
        for (template, cause) in [
            ("hunter2\n<%= tag", "is not <%= KEY %> (write <%% for <% itself), in line 2"),
            ("<% hunter2 %>", "is not <%= KEY %>"),
            ("<%= absent %>hunter2", "names \"absent\""),
            ("<%= tag | hunter2 %>", "a filter that is not"),
            ("<%= tag | trim | trim | trim | trim | trim %>", "over 4 filters"),
            ("<%= bin | json %>", "not UTF-8"),
            (&"<%= tag %>".repeat(11), "past its limit"),
        ] {
            let problem = render(template).unwrap_err();
            assert!(problem.contains(cause) && !problem.contains("hunter2"), "{problem}");
        }
    }
}
