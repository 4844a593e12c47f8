//! What a probe is: something that is noted before a change, and looked at again and again after it.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::{
    StreamExt,
    stream::{self, LocalBoxStream},
};
use mcfgd_analysis::plan::Plan;
use mcfgd_core::stored::{Baseline, Failure, Unverified};
use tokio::time::{Instant, sleep};

use crate::reconcile::{fault::Fault, node::LocalNode};

const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[async_trait(?Send)]
pub trait Probe {
    /// Notes in `baseline` what works before `plan` is carried out. Earlier probes have had their turn.
    async fn before(
        &self,
        node: &LocalNode,
        plan: &Plan,
        baseline: &mut Baseline,
    ) -> Result<(), Fault>;

    /// A series of looks for each thing that must work afterwards. All series run at the same time.
    fn after<'a>(&self, gate: &'a Gate) -> Vec<Looks<'a>>;

    /// False if its looks would start something, which a command that only reads must not do.
    fn is_passive(&self, _baseline: &Baseline) -> bool {
        true
    }
}

pub type Looks<'a> = LocalBoxStream<'a, Result<Look, Fault>>;

/// What one look found.
#[derive(Clone, Debug, PartialEq)]
pub enum Look {
    Good,
    /// A unit is coming up, or has not been up for `settleTime` yet. Nothing else runs out of time meanwhile.
    Settling,
    /// Not yet. If it is still so after `startTimeout`, the gate fails.
    Awaited(Failure),
    /// Not yet. If it is still so after `startTimeout`, the change stays but is not verified.
    Hoped(Unverified),
    /// The last look of its series: the change stays but is not verified.
    Unverified(Unverified),
    /// The gate fails at once.
    Bad(Failure),
}

/// One run of the health gate.
pub struct Gate<'a> {
    pub node: &'a LocalNode,
    pub baseline: &'a Baseline,
    pub terms: Terms,
    pub started: Instant,
}

impl Gate<'_> {
    /// The time for coming up has run out.
    pub fn is_overdue(&self) -> bool {
        self.started.elapsed() >= self.node.settings.start_timeout
    }

    pub fn has_settled(&self) -> bool {
        self.started.elapsed() >= self.node.settings.settle_time
    }

    /// `what` did not happen in time.
    pub fn late(&self, what: &str) -> String {
        format!(
            "{what} within {} s (startTimeout)",
            self.node.settings.start_timeout.as_secs()
        )
    }
}

#[derive(Clone, Copy)]
pub struct Terms {
    pub occasion: Occasion,
    /// Staying up counts from this time since boot, or from the unit's start if that is later.
    pub since: u64,
    pub after_boot: bool,
}

impl Terms {
    pub const RECHECK: Self = Self {
        occasion: Occasion::Recheck,
        since: 0,
        after_boot: false,
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Change,
    Rollback,
    /// The kubelet has started with files that were written earlier.
    NextStart,
    /// The node is a canary whose soak has ended.
    SoakEnd,
    /// One look at a node that a rollback left unhealthy.
    Recheck,
}

impl Occasion {
    /// Whether the node should be as it was before the change.
    pub fn has_old_files(self) -> bool {
        matches!(self, Self::Rollback | Self::Recheck)
    }
}

/// The pause after a look. Where looking is slow it is longer than `interval`, which leaves a busy machine to the
/// services that the gate waits for. A look that waits by itself has an `interval` of zero, and gets no pause.
pub fn pause_after(look_took: Duration, interval: Duration) -> Duration {
    if interval.is_zero() {
        return interval;
    }
    (look_took * 10).min(LONGEST_PAUSE).max(interval)
}

/// Looks at once, and then again after each pause.
pub fn every<'a>(
    interval: Duration,
    look: impl AsyncFnMut() -> Result<Look, Fault> + 'a,
) -> Looks<'a> {
    let next = move |state: Option<(_, Duration)>| async move {
        let (mut look, pause) = state?;
        sleep(pause).await;
        let began = Instant::now();
        let seen = call(&mut look).await;
        let pause = pause_after(began.elapsed(), interval);
        let goes_on = !matches!(seen, Ok(Look::Unverified(_)));
        Some((seen, goes_on.then_some((look, pause))))
    };
    stream::unfold(Some((look, Duration::ZERO)), next).boxed_local()
}

async fn call(look: &mut impl AsyncFnMut() -> Result<Look, Fault>) -> Result<Look, Fault> {
    look().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_looks_get_longer_pauses_up_to_a_limit() {
        let ms = Duration::from_millis;
        for (took, interval, pause) in [(1, 40, 40), (30, 40, 300), (5000, 40, 2000), (500, 0, 0)] {
            assert_eq!(pause_after(ms(took), ms(interval)), ms(pause));
        }
    }
}
