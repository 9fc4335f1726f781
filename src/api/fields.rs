//! The fields of a request's JSON body.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use zeroize::Zeroizing;

use super::problem::Problem;

/// The members of a JSON object, read as leniently as Kamus did: names in any case, and numbers
/// and booleans as their text. `None` is a member that is null.
pub struct Fields<'a>(Vec<(String, Option<Member<'a>>)>);

enum Member<'a> {
    /// Borrowed from the body, so that a large value isn't copied.
    Verbatim(&'a str),
    Decoded(Zeroizing<String>),
    Other,
}

/// Far more than any client sends. The limit keeps parsing from taking many times the body's size.
const MAX_FIELDS: usize = 64;

impl<'a> Fields<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, Problem> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let error = match serde_json::from_slice::<Object<&RawValue>>(body) {
            Ok(Object(members)) => {
                return Ok(Self(
                    members.into_iter().map(|(name, json)| (name, member(json.get()))).collect(),
                ));
            }
            Err(error) => error,
        };
        // serde's messages quote the input, so pass on only the position.
        let (line, column) = (error.line(), error.column());
        Self::parse_lax(body).ok_or_else(|| {
            Problem::bad_request(format!(
                "the body is not a JSON object of at most {MAX_FIELDS} fields: check line {line}, \
                 column {column}"
            ))
        })
    }

    /// Accepts single quotes, unquoted names and a trailing comma. Escapes need strict JSON,
    /// because JSON5 would read `C:\dir` as `C:dir`.
    fn parse_lax(body: &[u8]) -> Option<Self> {
        let text = std::str::from_utf8(body).ok().filter(|text| !text.contains('\\'))?;
        let Object::<String>(members) = json5::from_str(text).ok()?;
        Some(Self(
            members
                .into_iter()
                .map(|(name, text)| (name, Some(Member::Decoded(text.into()))))
                .collect(),
        ))
    }

    /// `None` if the field is absent or null.
    pub fn optional(&self, name: &str) -> Result<Option<&str>, Problem> {
        let mut matches = self.0.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
        match (matches.next().and_then(|(_, member)| member.as_ref()), matches.next()) {
            (_, Some(_)) => Err(Problem::bad_request(format!("the field `{name}` appears twice"))),
            (None, _) => Ok(None),
            (Some(Member::Verbatim(text)), _) => Ok(Some(text)),
            (Some(Member::Decoded(text)), _) => Ok(Some(text)),
            (Some(Member::Other), _) => {
                Err(Problem::bad_request(format!("the field `{name}` must be a valid string")))
            }
        }
    }

    pub fn required(&self, name: &str) -> Result<&str, Problem> {
        self.optional(name)?
            .ok_or_else(|| Problem::bad_request(format!("the field `{name}` is missing")))
    }
}

fn member(json: &str) -> Option<Member<'_>> {
    Some(match json.as_bytes().first()? {
        b'n' => return None,
        b'"' if !json.contains('\\') => Member::Verbatim(json.trim_matches('"')),
        b'"' => serde_json::from_str(json)
            .map_or(Member::Other, |text: String| Member::Decoded(text.into())),
        b'{' | b'[' => Member::Other,
        _ => Member::Verbatim(json),
    })
}

/// A JSON object's members. Unlike a map, it keeps duplicate names.
struct Object<T>(Vec<(String, T)>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Object<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            if self.0.len() == MAX_FIELDS {
                return Err(serde::de::Error::custom("too many fields"));
            }
            self.0.push(member);
        }
        Ok(self)
    }
}
