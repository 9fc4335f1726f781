//! A whole day in UTC, as a value's claims state it.

use std::fmt;

use k8s_openapi::jiff::civil::Date;
use k8s_openapi::jiff::tz::Offset;
use k8s_openapi::jiff::{Span, Timestamp};

const EPOCH: Date = Date::constant(1970, 1, 1);

/// From 1970-01-01 to 9999-12-31.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Day(Date);

impl Day {
    pub fn today() -> Self {
        Self(Offset::UTC.to_datetime(Timestamp::now()).date().max(EPOCH))
    }

    /// `number` counts days since 1970-01-01.
    pub fn from_number(number: u32) -> Option<Self> {
        Self(EPOCH).plus(number)
    }

    pub fn number(self) -> u32 {
        (self.0 - EPOCH).get_days().unsigned_abs()
    }

    pub fn of_unix_time(seconds: i64) -> Option<Self> {
        Self::from_number(u32::try_from(seconds / (24 * 60 * 60)).ok()?)
    }

    /// The day's first moment, as Kubernetes writes times.
    pub fn to_timestamp(self) -> String {
        format!("{self}T00:00:00Z")
    }

    pub fn of_timestamp(text: &str) -> Option<Self> {
        Self::of_unix_time(text.parse::<Timestamp>().ok()?.as_second())
    }

    /// Reads a date, such as `2027-06-30`, or days from this one, such as `90d`. `None` unless the
    /// result is later than this day.
    pub fn parse_later(self, text: &str) -> Option<Self> {
        let day = match text.strip_suffix('d') {
            Some(days) => self.plus(days.parse().ok()?)?,
            None => Self(text.parse().ok().filter(|date: &Date| date.to_string() == text)?),
        };
        (day > self).then_some(day)
    }

    fn plus(self, days: u32) -> Option<Self> {
        self.0.checked_add(Span::new().try_days(days).ok()?).ok().map(Self)
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl serde::Serialize for Day {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_run_from_1970_to_9999() {
        for (number, date) in [(0, "1970-01-01"), (20_000, "2024-10-04"), (2_932_896, "9999-12-31")]
        {
            let day = Day::from_number(number).unwrap();
            assert_eq!((day.number(), day.to_string().as_str()), (number, date));
        }
        assert_eq!([2_932_897, u32::MAX].map(Day::from_number), [None, None]);
    }

    #[test]
    fn an_expiry_is_a_later_date_or_a_count_of_days() {
        let parse = |text| Some(Day::from_number(20_000)?.parse_later(text)?.to_string());
        assert_eq!(parse("2027-06-30").unwrap(), "2027-06-30");
        assert_eq!(parse("90d").unwrap(), "2025-01-02");
        for text in [
            "2024-10-04",
            "0d",
            "-1d",
            "90",
            "9999999d",
            "2027-02-30",
            "2027-06-30T12:00",
            "20270630",
        ] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
