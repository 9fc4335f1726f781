//! Back-off for one key, shared by everything that uses it. A thousand objects behind a broken KMS
//! make one call per interval, and the rest get the remembered error without waiting.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

use crate::kms::KmsError;
use crate::util::backoff::Backoff;

const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
/// Callers choose scopes, so beyond this many, scopes share a back-off.
const MAX_SCOPES: u64 = 1024;
const MAX_FIRST_TRIES: usize = 32;

/// Hashes of what a call asks for.
#[derive(Debug, Clone, Copy)]
pub struct Request {
    pub scope: u64,
    /// The version of the key in the service.
    pub version: u64,
    pub wrapped_key: u64,
}

#[derive(Debug, Default)]
pub struct CircuitBreaker {
    outage: Option<Open>,
    /// A policy can deny one scope alone, and that must not delay another scope's recovery.
    denials: HashMap<u64, Denial>,
}

#[derive(Debug)]
struct Open {
    error: KmsError,
    probes: u32,
    next_probe: Instant,
}

#[derive(Debug)]
struct Denial {
    open: Open,
    /// A denial may be caused by one damaged wrapped key, so every other wrapped key gets one try.
    tried: HashSet<u64>,
    /// Present if only this version is lost, while other versions may still work.
    lost_version: Option<u64>,
}

impl CircuitBreaker {
    /// Lets a call go ahead, or returns the remembered error.
    pub fn admit(&mut self, request: Request, now: Instant) -> Result<(), KmsError> {
        if let Some(outage) = &mut self.outage {
            return outage.admit(now);
        }
        let Some(denial) = self.denials.get_mut(&(request.scope % MAX_SCOPES)) else {
            return Ok(());
        };
        let is_other_version = denial.lost_version.is_some_and(|lost| lost != request.version);
        if is_other_version || denial.is_first_try(request) {
            Ok(())
        } else {
            denial.open.admit(now)
        }
    }

    pub fn record(&mut self, request: Request, error: Option<&KmsError>, now: Instant) {
        let scope = request.scope % MAX_SCOPES;
        let open = |error: &KmsError| Open {
            error: error.clone(),
            probes: 0,
            next_probe: now + BACKOFF.delay(0),
        };
        match error {
            Some(error @ KmsError::Unavailable(_)) => {
                self.outage.get_or_insert_with(|| open(error)).error = error.clone();
                return;
            }
            Some(error @ (KmsError::Refused(_) | KmsError::Lost(_))) => {
                let new_denial =
                    || Denial { open: open(error), tried: HashSet::new(), lost_version: None };
                let denial = self.denials.entry(scope).or_insert_with(new_denial);
                denial.open.error = error.clone();
                denial.lost_version = matches!(error, KmsError::Lost(_)).then_some(request.version);
                denial.is_first_try(request);
            }
            Some(KmsError::Rejected) | None => drop(self.denials.remove(&scope)),
        }
        self.outage = None;
    }
}

impl Denial {
    /// Also records the request as tried.
    fn is_first_try(&mut self, request: Request) -> bool {
        self.tried.len() < MAX_FIRST_TRIES && self.tried.insert(request.wrapped_key)
    }
}

impl Open {
    fn admit(&mut self, now: Instant) -> Result<(), KmsError> {
        if now < self.next_probe {
            return Err(self.error.clone());
        }
        self.probes = self.probes.saturating_add(1);
        self.next_probe = now + BACKOFF.delay(self.probes);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(scope: u64, wrapped_key: u64) -> Request {
        Request { scope, version: 1, wrapped_key }
    }

    /// The seconds of a day in which each scope got a call through, when every request is retried
    /// every second.
    fn calls_in_a_day(requests: &[Request], error: &KmsError) -> HashMap<u64, Vec<u64>> {
        let mut breaker = CircuitBreaker::default();
        let start = Instant::now();
        let mut calls = HashMap::<_, Vec<_>>::new();
        for second in 0..86_400 {
            let now = start + Duration::from_secs(second);
            for &request in requests {
                if breaker.admit(request, now).is_ok() {
                    calls.entry(request.scope).or_default().push(second);
                    breaker.record(request, Some(error), now);
                }
            }
        }
        calls
    }

    #[test]
    fn a_lost_version_is_not_held_against_another() {
        let mut breaker = CircuitBreaker::default();
        let now = Instant::now();
        let lost = KmsError::Lost("retired".into());
        (0..100).for_each(|n| breaker.record(request(0, n), Some(&lost), now));
        assert_eq!(breaker.admit(request(0, 100), now), Err(lost));
        assert_eq!(breaker.admit(Request { version: 2, ..request(0, 100) }, now), Ok(()));
    }

    #[test]
    fn calls_to_a_broken_key_do_not_grow_with_the_number_of_objects() {
        for error in [KmsError::Refused("denied".into()), KmsError::Unavailable("down".into())] {
            for objects in [3, 30] {
                let requests: Vec<_> = (0..objects).map(|n| request(0, n)).collect();
                let calls = calls_in_a_day(&requests, &error)[&0].len();
                assert!((86_400 / 31..=86_400 / 15).contains(&calls), "{calls}");
            }
        }
    }

    #[test]
    fn a_crowd_of_denied_objects_does_not_take_another_scopes_probes() {
        let requests: Vec<_> = (0..10).map(|n| request(0, n)).chain([request(1, 0)]).collect();
        let calls = calls_in_a_day(&requests, &KmsError::Refused("denied".into()));
        assert_eq!(calls[&1].windows(2).map(|pair| pair[1] - pair[0]).max(), Some(30));
    }

    #[test]
    fn one_denied_request_does_not_hold_up_another() {
        let mut breaker = CircuitBreaker::default();
        let now = Instant::now();
        let denied = KmsError::Refused("denied".into());
        breaker.record(request(0, 1), Some(&denied), now);
        assert_eq!(breaker.admit(request(0, 1), now), Err(denied));
        assert_eq!(breaker.admit(request(0, 2), now), Ok(()));
    }

    #[test]
    fn an_outage_holds_every_request_until_one_gets_an_answer() {
        let mut breaker = CircuitBreaker::default();
        let now = Instant::now();
        breaker.record(request(1, 1), Some(&KmsError::Unavailable("down".into())), now);
        assert!(breaker.admit(request(2, 2), now).is_err());
        breaker.record(request(3, 3), Some(&KmsError::Rejected), now);
        assert_eq!(breaker.admit(request(2, 2), now), Ok(()));
    }
}
