//! How near a value is to the day on which its secret expires.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::types::day::Day;

pub const WARNING_DAYS: u32 = 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Stage {
    Expiring,
    Expired,
}

impl Stage {
    /// `None` while more than `warning_days` are left. A secret has expired once its day begins.
    pub fn of(expires_on: Day, today: Day, warning_days: u32) -> Option<Self> {
        match expires_on.number().saturating_sub(today.number()) {
            0 => Some(Self::Expired),
            left => (left <= warning_days).then_some(Self::Expiring),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Expiring => "Expiring",
            Self::Expired => "Expired",
        }
    }

    /// The word before "on DAY" in a message.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Expiring => "expires",
            Self::Expired => "expired",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warning_begins_thirty_days_ahead_and_ends_with_the_day() {
        let day = |number| Day::from_number(number).unwrap();
        let stages = [69, 70, 99, 100, 101].map(|it| Stage::of(day(100), day(it), WARNING_DAYS));
        let [expiring, expired] = [Stage::Expiring, Stage::Expired].map(Some);
        assert_eq!(stages, [None, expiring, expiring, expired, expired]);
    }
}
