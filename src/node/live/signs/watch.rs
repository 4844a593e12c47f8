//! What the signs have in common: one run of the gate, and how to look again and again.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use mcfgd_api::ApiError;
use mcfgd_core::stored::{Baseline, Doubt, Failure, ReplacedPod, Sign};
use mcfgd_engine::{
    Fault,
    gate::{Look, Series, Terms, Trigger},
};
use mcfgd_host::clock;
use tokio::time::{Instant, sleep};

use super::local_api::API_SERVER;
use crate::live::node::LocalNode;

pub const API_INTERVAL: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// What a ready program has refused again and again for this long, it will go on refusing.
pub const CERTAIN_AFTER: Duration = Duration::from_secs(6);

/// The old static pod must stop first. And if the API server is away when the new one starts, the kubelet reports it
/// only at its next sync, up to 90 s later.
const TO_REPLACE_A_POD: Duration = Duration::from_mins(2);

/// One run of the health gate.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub node: &'a LocalNode,
    pub baseline: &'a Baseline,
    pub terms: &'a Terms,
    pub started: Instant,
}

impl Gate<'_> {
    pub fn settle_time(&self) -> Duration {
        if self.baseline.is_quick {
            Duration::ZERO
        } else {
            self.node.settings.settle_time
        }
    }

    /// How long the signs have to hold again.
    pub fn patience(&self) -> Duration {
        // The API server may not have been Ready before: kubeadm has just stopped it, or its mirror pod lags behind.
        let is_slow = |pod: &ReplacedPod| {
            pod.name == API_SERVER || (self.baseline.has_local_api && pod.was_ready)
        };
        let replaces = |pod: &ReplacedPod| !pod.is_removed && is_slow(pod);
        let start_timeout = self.node.settings.start_timeout;
        if self.baseline.static_pods.iter().any(replaces) {
            start_timeout + TO_REPLACE_A_POD
        } else {
            start_timeout
        }
    }

    pub fn has_settled(&self) -> bool {
        self.started.elapsed() >= self.settle_time()
    }

    /// When the files and the actions were done, on the wall clock.
    pub fn since(&self) -> Timestamp {
        Timestamp::now() - clock::since(self.terms.since)
    }

    /// After a boot or with a static pod on its way, a failure may only mean that something else is not up yet.
    pub fn is_in_flux(&self) -> bool {
        self.terms.after_boot || !self.baseline.static_pods.is_empty()
    }

    /// `what` did not happen in time.
    pub fn late(&self, what: &str) -> String {
        let seconds = self.patience().as_secs();
        format!("{what} within {seconds} s (startTimeout)")
    }

    /// A failure that the kubelet's log explains.
    pub fn of_kubelet(&self, sign: Sign, cause: impl Into<String>) -> Failure {
        Failure::of(sign, cause).explained_by(Some(self.baseline.kubelet_unit()))
    }

    /// The API server answered before. The change may be what cut the node off, so silence counts against it.
    pub fn silence(&self, error: &ApiError) -> Look {
        let cause = self.late(&format!("the API server did not answer ({error})"));
        match self.terms.trigger {
            Trigger::Change => Look::Awaited(Failure::of(Sign::ApiServer, cause)),
            _ => Look::Hoped(Doubt::new(Sign::ApiServer, cause)),
        }
    }
}

/// Failures of one sign with no success in between.
#[derive(Default)]
pub struct Streak(Option<Instant>);

impl Streak {
    /// Notes one more. Returns whether they have gone on for `long`.
    pub fn lasts(&mut self, long: Duration) -> bool {
        self.0.get_or_insert_with(Instant::now).elapsed() >= long
    }

    pub fn end(&mut self) {
        self.0 = None;
    }

    /// Notes one more, and fails the gate as soon as waiting would not help.
    pub fn judge(&mut self, gate: &Gate, failure: Failure) -> Look {
        self.judge_after(CERTAIN_AFTER, gate, failure)
    }

    /// The same for a failure that is certain only once it has gone on for `long`.
    pub fn judge_after(&mut self, long: Duration, gate: &Gate, failure: Failure) -> Look {
        if self.lasts(long) && !gate.is_in_flux() {
            Look::Bad(failure)
        } else {
            Look::Awaited(failure)
        }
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
    sign: Sign,
    interval: Duration,
    look: impl AsyncFnMut() -> Result<Look, Fault> + 'a,
) -> Series<'a> {
    repeat(sign, interval, Look::is_final, look)
}

/// The same for what disturbs, such as a trial pod. Once is enough.
pub fn until_good<'a>(
    sign: Sign,
    interval: Duration,
    look: impl AsyncFnMut() -> Result<Look, Fault> + 'a,
) -> Series<'a> {
    repeat(
        sign,
        interval,
        |look| look.is_final() || *look == Look::Good,
        look,
    )
}

pub fn once<'a>(sign: Sign, look: impl Future<Output = Result<Look, Fault>> + 'a) -> Series<'a> {
    Series {
        sign,
        looks: stream::once(look).boxed_local(),
    }
}

fn repeat<'a>(
    sign: Sign,
    interval: Duration,
    is_last: fn(&Look) -> bool,
    look: impl AsyncFnMut() -> Result<Look, Fault> + 'a,
) -> Series<'a> {
    let next = move |state: Option<(_, Duration)>| async move {
        let (mut look, pause) = state?;
        sleep(pause).await;
        let began = Instant::now();
        let seen = call(&mut look).await;
        let pause = pause_after(began.elapsed(), interval);
        let goes_on = !seen.as_ref().is_ok_and(is_last);
        Some((seen, goes_on.then_some((look, pause))))
    };
    Series {
        sign,
        looks: stream::unfold(Some((look, Duration::ZERO)), next).boxed_local(),
    }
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
