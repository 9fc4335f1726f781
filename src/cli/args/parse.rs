//! Parsers of flags' values. No error quotes the value.

use std::time::Duration;

use crate::api::token_cache;
use crate::types::day::Day;
use crate::types::names::{is_dns_subdomain, is_prefix};
use crate::types::scope::{Scope, ScopeError};
use crate::util::memory::MemoryLimit;

pub fn namespace(name: &str) -> Result<String, ScopeError> {
    Scope::of_reader(name, "").map(|_| name.to_owned())
}

pub fn namespace_or_prefix(name: &str) -> Result<String, ScopeError> {
    Scope::new(name, "").map(|_| name.to_owned())
}

pub fn name(text: &str) -> Result<String, &'static str> {
    is_dns_subdomain(text).then(|| text.into()).ok_or("use lower-case letters, digits, '-' and '.'")
}

/// Bounded, so that no sum of times can overflow.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed =
        humantime::parse_duration(text).ok().filter(|time| time.as_secs() <= 366 * 24 * 60 * 60);
    parsed.ok_or("use a time of up to a year with its unit, such as 30s, 10m or 1h")
}

pub fn timeout(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|time| !time.is_zero()).ok_or("use a time above zero, such as 10m")
}

pub fn expiry(text: &str) -> Result<Day, &'static str> {
    Day::today().parse_later(text).ok_or("use a day after today in UTC, such as 2027-06-30 or 90d")
}

pub fn days(text: &str) -> Result<u32, &'static str> {
    text.strip_suffix('d').and_then(|days| days.parse().ok()).ok_or("use whole days, such as 30d")
}

pub fn prefix(text: &str) -> Result<String, &'static str> {
    let is_valid = Scope::new(text, "").is_ok() && is_prefix(text);
    is_valid.then(|| text.into()).ok_or("use the start of a namespace's name and `*`, in quotes")
}

pub fn memory_limit(text: &str) -> Result<MemoryLimit, &'static str> {
    // A lower one has lost its unit.
    let limit = MemoryLimit::parse(text).filter(|limit| Some(*limit) >= MemoryLimit::parse("1Mi"));
    limit.ok_or("use a quantity as Kubernetes does, such as 128Mi or 1Gi")
}

pub fn token_lifetime(text: &str) -> Result<Duration, &'static str> {
    let lifetime = duration(text).ok().filter(|time| *time <= token_cache::MAX_LIFETIME);
    lifetime.ok_or("use a time from 0s to 10s, with its unit")
}
