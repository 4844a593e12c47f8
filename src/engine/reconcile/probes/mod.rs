//! The health gate: after a change, whatever worked before it must work again.
//!
//! Each thing that the gate looks at is a [`Probe`] in a file of its own.

mod api;
pub mod health_check;
mod healthz;
mod module;
mod node;
mod pods;
mod pressure;
mod probe;
mod runtime;
mod static_pod;
mod sysctl;
pub mod trial_pod;
mod unit;

use futures_util::{StreamExt, stream};
use mcfgd_analysis::plan::Plan;
use mcfgd_core::{
    base::text,
    stored::{Baseline, Failure, Unverified},
};
use tokio::time::Instant;

use self::probe::{Gate, Look, Looks, Probe};
use super::{
    fault::Fault,
    node::{Event, LocalNode},
};

pub use self::{
    node::is_ready as is_node_ready,
    probe::{Occasion, Terms},
    unit::is_up,
};

/// When several fail together, the first of them is named, so causes stand before their effects.
const PROBES: &[&dyn Probe] = &[
    &unit::Units,
    &module::Modules,
    &sysctl::Sysctls,
    &healthz::KubeletHealthz,
    &runtime::RuntimeReady,
    &node::NodeReady,
    &pressure::Pressure,
    &pods::RunningPods,
    &trial_pod::TrialPod,
    &static_pod::StaticPods,
    &health_check::HealthChecks,
];

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// With what could not be confirmed.
    Passed(Vec<Unverified>),
    Failed(Failure),
}

/// What works before `plan` is carried out.
pub async fn baseline(node: &LocalNode, plan: &Plan) -> Result<Baseline, Fault> {
    let mut baseline = Baseline {
        kubelet_unit: Some(plan.kubelet_unit.clone()),
        ..Baseline::default()
    };
    for probe in PROBES {
        probe.before(node, plan, &mut baseline).await?;
    }
    Ok(baseline)
}

/// Watches the node until everything in `baseline` works, or something has failed.
pub async fn verify(node: &LocalNode, baseline: &Baseline, terms: Terms) -> Result<Verdict, Fault> {
    let settings = &node.settings;
    let pods = baseline
        .static_pods
        .iter()
        .map(|pod| format!("the static pod {}", pod.name));
    let checks = baseline
        .health_checks
        .iter()
        .map(|known| format!("the health check {}", known.name));
    let watched = text::list(baseline.units.keys().cloned().chain(pods).chain(checks));
    node.tell(Event::Doing(&format!(
        "watching {watched} until up for {} s",
        settings.settle_time.as_secs_f32()
    )));

    let gate = Gate {
        node,
        baseline,
        terms,
        started: Instant::now(),
    };
    let series = all_series(&gate);
    let mut latest = vec![Look::Settling; series.len()];
    let numbered = series
        .into_iter()
        .enumerate()
        .map(|(index, looks)| looks.map(move |look| (index, look)));
    let mut looks = stream::select_all(numbered);
    while let Some((index, look)) = looks.next().await {
        latest[index] = look?;
        let is_late = gate.started.elapsed() >= settings.start_timeout.max(settings.settle_time);
        if let Some(verdict) = judge(&latest, is_late) {
            return Ok(verdict);
        }
    }
    Ok(Verdict::Passed(Vec::new()))
}

/// Whether [`passes_now`] would only look, and start no pod and no command.
pub fn is_passive(baseline: &Baseline) -> bool {
    PROBES.iter().all(|probe| probe.is_passive(baseline))
}

/// Whether everything in `baseline` works at one look.
pub async fn passes_now(node: &LocalNode, baseline: &Baseline) -> Result<bool, Fault> {
    let gate = Gate {
        node,
        baseline,
        terms: Terms::RECHECK,
        started: Instant::now(),
    };
    for mut looks in all_series(&gate) {
        if !matches!(
            looks.next().await.transpose()?,
            None | Some(Look::Good | Look::Unverified(_))
        ) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn all_series<'a>(gate: &'a Gate) -> Vec<Looks<'a>> {
    PROBES.iter().flat_map(|probe| probe.after(gate)).collect()
}

/// The verdict from each series' latest look, if there is one yet.
fn judge(latest: &[Look], is_late: bool) -> Option<Verdict> {
    let mut unverified = Vec::new();
    let mut overdue = None;
    let mut is_waiting = false;
    for look in latest {
        match look {
            Look::Bad(failure) => return Some(Verdict::Failed(failure.clone())),
            Look::Good => {}
            Look::Settling => is_waiting = true,
            Look::Awaited(_) | Look::Hoped(_) if !is_late => is_waiting = true,
            Look::Awaited(failure) => overdue = overdue.or(Some(failure)),
            Look::Hoped(doubt) | Look::Unverified(doubt) if unverified.contains(doubt) => {}
            Look::Hoped(doubt) | Look::Unverified(doubt) => unverified.push(doubt.clone()),
        }
    }
    match overdue {
        _ if is_waiting => None,
        Some(failure) => Some(Verdict::Failed(failure.clone())),
        None => Some(Verdict::Passed(unverified)),
    }
}

#[cfg(test)]
mod tests {
    use super::{Look::*, *};
    use mcfgd_core::stored::Subject;

    #[test]
    fn the_verdict_waits_for_every_series_but_not_after_a_failure() {
        let failure = |cause| Failure::of_change(cause, None);
        let doubt = || mcfgd_core::stored::Unverified::new(Subject::Change, "doubt");
        let failed = |cause| Some(Verdict::Failed(failure(cause)));
        let with_doubt = || Some(Verdict::Passed(vec![doubt()]));
        for (latest, in_time, late) in [
            (
                vec![Good, Good],
                Some(Verdict::Passed(vec![])),
                Some(Verdict::Passed(vec![])),
            ),
            (vec![Settling, Bad(failure("a"))], failed("a"), failed("a")),
            (vec![Settling, Awaited(failure("a"))], None, None),
            (
                vec![Hoped(doubt()), Awaited(failure("a")), Awaited(failure("b"))],
                None,
                failed("a"),
            ),
            (vec![Good, Hoped(doubt())], None, with_doubt()),
            (vec![Good, Unverified(doubt())], with_doubt(), with_doubt()),
        ] {
            assert_eq!(
                [judge(&latest, false), judge(&latest, true)],
                [in_time, late],
                "{latest:?}"
            );
        }
    }
}
