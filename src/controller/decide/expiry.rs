//! What status and Events say of values that expire. Expiry never withholds or deletes a Secret.

use crate::cluster::events::Event;
use crate::resource::FirstExpiry;
use crate::resource::status::Status;
use crate::types::day::Day;
use crate::types::expiry::{Stage, WARNING_DAYS};
use crate::util::text::abbreviate;

/// What status says of an expiry, or should say. Each notice is announced once, since the next
/// reconcile finds it in status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Notice {
    pub day: Day,
    pub stage: Option<Stage>,
}

impl Notice {
    pub fn new(day: Day, today: Day) -> Self {
        Self { day, stage: Stage::of(day, today, WARNING_DAYS) }
    }

    pub fn in_status(status: &Status) -> Option<Self> {
        Some(Self { day: status.expires_on()?, stage: status.expiry })
    }

    pub fn is_outdated(self, today: Day) -> bool {
        self != Self::new(self.day, today)
    }
}

pub struct Expiry {
    pub notice: Notice,
    keys: Vec<String>,
}

impl Expiry {
    pub fn new(FirstExpiry { day, keys }: FirstExpiry, today: Day) -> Self {
        Self { notice: Notice::new(day, today), keys }
    }

    pub fn event(&self, announced: Option<Notice>) -> Option<Event> {
        if announced == Some(self.notice) {
            return None;
        }
        let stage = self.notice.stage?;
        let note = format!(
            "The value of {} {} on {}. The Secret stays as it is. Renew the secret, and seal the new \
             one with `kamus seal --into`.",
            abbreviate(&self.keys),
            stage.verb(),
            self.notice.day,
        );
        Some(Event::warning(stage.name(), note))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stage_of_each_date_is_announced_once() {
        let day = |number| Day::from_number(number).unwrap();
        let mut announced: Option<Notice> = None;
        #[rustfmt::skip]
        let steps = [
            // Today, the expiry, whether the calendar wakes it, and the Event.
            (10, 100, false, None),
            (69, 100, false, None),
            (70, 100, true, Some("Expiring")),
            (71, 100, false, None),
            (71, 90, false, Some("Expiring")),
            (90, 90, true, Some("Expired")),
            (91, 90, false, None),
            (91, 400, false, None),
            (500, 400, true, Some("Expired")),
        ];
        for (today, expires, wakes, reason) in steps {
            assert_eq!(announced.is_some_and(|it| it.is_outdated(day(today))), wakes, "{today}");
            let first = FirstExpiry { day: day(expires), keys: vec!["token".into()] };
            let expiry = Expiry::new(first, day(today));
            assert_eq!(expiry.event(announced).map(|event| event.reason), reason, "{today}");
            announced = Some(expiry.notice);
        }
    }
}
