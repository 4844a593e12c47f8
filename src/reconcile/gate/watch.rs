//! Judges one unit from a series of looks at it.

use std::time::Duration;

use super::Terms;
use crate::host::systemd::{Activity, Unit};

pub struct Timing {
    /// Microseconds since boot.
    pub now: u64,
    pub settle: Duration,
    /// The time for coming up has run out.
    pub overdue: bool,
    pub terms: Terms,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Up,
    Waiting,
    /// With how, to follow the unit's name.
    Down(String),
}

#[derive(Default)]
pub struct Watch {
    /// systemd's count of automatic restarts at the last look, which shows a death between two looks.
    restarts: Option<u32>,
}

impl Watch {
    pub fn judge(&mut self, unit: &Unit, timing: &Timing) -> Verdict {
        // At boot a service may fail once only because another is not ready, and undoing costs a reboot.
        let forgiven = u32::from(timing.terms.after_boot);
        let died = self
            .restarts
            .replace(unit.restarts)
            .is_some_and(|earlier| unit.restarts > earlier.max(forgiven));
        let up_for = Duration::from_micros(
            timing
                .now
                .saturating_sub(unit.active_since.max(timing.terms.since)),
        );
        match unit.activity {
            Activity::Failed => Verdict::Down(unit.ending()),
            Activity::Dead if unit.restarts >= forgiven => Verdict::Down(unit.ending()),
            _ if died => Verdict::Down("died and was started again".to_owned()),
            Activity::Running | Activity::Stopped if unit.oneshot => Verdict::Up,
            Activity::Running if up_for >= timing.settle => Verdict::Up,
            Activity::Running => Verdict::Waiting,
            Activity::Stopped if !timing.terms.after_boot || unit.facts.started > 0 => {
                Verdict::Down(unit.ending())
            }
            _ if timing.overdue => Verdict::Down("did not come up within startTimeout".to_owned()),
            _ => Verdict::Waiting,
        }
    }
}
