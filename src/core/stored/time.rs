//! Times that outlast a restart of mcfgd.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A time that can be compared with systemd's, and that no change of the clock disturbs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    pub boot: String,
    pub micros: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Now {
    /// For people. It can jump, so no wait is measured with it.
    pub wall: Timestamp,
    pub moment: Moment,
}

impl Now {
    /// The moment that comes `wait` from now.
    pub fn after(&self, wait: Duration) -> Moment {
        let wait = u64::try_from(wait.as_micros()).unwrap_or(u64::MAX);
        Moment {
            boot: self.moment.boot.clone(),
            micros: self.moment.micros.saturating_add(wait),
        }
    }

    /// How long it is until `moment`. A moment of another boot has passed.
    pub fn until(&self, moment: &Moment) -> Duration {
        if moment.boot != self.moment.boot {
            return Duration::ZERO;
        }
        Duration::from_micros(moment.micros.saturating_sub(self.moment.micros))
    }
}
