//! The time, on the wall clock and on a clock that nobody can set.

use std::{fs, time::Duration};

use jiff::Timestamp;
use mcfgd_core::{
    base::HostPath,
    stored::{Moment, Now},
};
use rustix::time::{ClockId, clock_gettime};

use super::{error::DiskError, root::Root};

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

pub struct Clock {
    /// `None` under `--root`, where no machine boots.
    boot: Option<String>,
}

impl Clock {
    pub fn of(root: &Root) -> Result<Self, DiskError> {
        if !root.is_live() {
            return Ok(Self { boot: None });
        }
        let id = fs::read_to_string(BOOT_ID)
            .map_err(DiskError::of("read", &HostPath::clean(BOOT_ID)))?;
        Ok(Self {
            boot: Some(id.trim().to_owned()),
        })
    }

    pub fn now(&self) -> Now {
        let moment = match &self.boot {
            Some(boot) => Moment {
                boot: boot.clone(),
                micros: uptime(),
            },
            None => Moment::default(),
        };
        Now {
            wall: Timestamp::now(),
            moment,
        }
    }
}

/// Microseconds on the clock that systemd stamps units with.
pub fn uptime() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec.unsigned_abs() * 1_000_000 + now.tv_nsec.unsigned_abs() / 1000
}

/// How long ago systemd made the stamp `micros`.
pub fn since(micros: u64) -> Duration {
    Duration::from_micros(uptime().saturating_sub(micros))
}
