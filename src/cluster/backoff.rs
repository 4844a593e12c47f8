//! How long to wait before trying the API server again.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(30);

/// Doubles, with jitter so that a fleet does not return to a restarted server all at once.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// The wait after an attempt that failed when it had `lasted` so long. A long one starts the series afresh.
    pub fn after(&mut self, lasted: Duration) -> Duration {
        self.failures = if lasted >= LONGEST {
            1
        } else {
            self.failures.saturating_add(1)
        };
        let most = FIRST
            .saturating_mul(2u32.saturating_pow(self.failures - 1))
            .min(LONGEST);
        most.mul_f64(0.5 + fastrand::f64() / 2.0)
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
