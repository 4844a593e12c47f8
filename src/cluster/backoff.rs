//! How long to wait before trying the API server again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

const FIRST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(30);

/// Doubles, with jitter so that a fleet does not return to a restarted server all at once.
pub struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        // The jitter adds up to as much again.
        let waits = ExponentialBuilder::new()
            .with_min_delay(FIRST / 2)
            .with_max_delay(LONGEST / 2)
            .with_jitter()
            .without_max_times();
        Self(waits.build())
    }
}

impl Backoff {
    /// The wait after an attempt that failed when it had `lasted` so long. A long one starts the series afresh.
    pub fn after(&mut self, lasted: Duration) -> Duration {
        if lasted >= LONGEST {
            *self = Self::default();
        }
        self.0.next().unwrap_or(LONGEST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_to_a_limit_vary_and_start_afresh() {
        fastrand::seed(1);
        let mut backoff = Backoff::default();
        let waits = Vec::from_iter((0..100).map(|_| backoff.after(Duration::ZERO)));
        assert!((FIRST / 2..=FIRST).contains(&waits[0]));
        assert!(
            waits[6..]
                .iter()
                .all(|wait| (LONGEST / 2..=LONGEST).contains(wait))
        );
        assert_ne!(waits[98], waits[99]);
        assert!(backoff.after(LONGEST) <= FIRST);
    }
}
