//! How long to wait before trying again.

use std::time::Duration;

/// Doubles from `first` up to `cap`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Backoff {
    first: Duration,
    cap: Duration,
}

impl Backoff {
    pub const fn new(first: Duration, cap: Duration) -> Self {
        Self { first, cap }
    }

    /// The longest wait after `earlier_failures` failures before this one.
    pub fn ceiling(&self, earlier_failures: u32) -> Duration {
        let factor = 2u32.saturating_pow(earlier_failures);
        self.first.saturating_mul(factor).min(self.cap)
    }

    /// Returns between half the ceiling and all of it, so that simultaneous failures retry at
    /// different times.
    pub fn delay(&self, earlier_failures: u32) -> Duration {
        self.ceiling(earlier_failures).mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(20));

    #[test]
    fn the_wait_doubles_up_to_the_cap() {
        let seconds = [0, 1, 4, 5, u32::MAX].map(|n| BACKOFF.ceiling(n).as_secs());
        assert_eq!(seconds, [1, 2, 16, 20, 20]);
    }

    #[test]
    fn jitter_spreads_delays_below_the_cap() {
        let delays: HashSet<_> = (0..100).map(|_| BACKOFF.delay(9)).collect();
        assert!(delays.len() > 50);
        assert!(delays.iter().all(|delay| (10.0..=20.0).contains(&delay.as_secs_f64())));
    }
}
