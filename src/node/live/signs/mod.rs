//! The health signs on the real node: whatever worked before a change must work after it.
//!
//! Each sign has a file. Its `before` notes what works, its `after` watches that, and its `check` takes one look with
//! nothing to compare it with.

mod health_check;
mod healthz;
mod kernel;
mod kubelet_port;
mod local_api;
mod node;
mod other_units;
mod pods;
mod pull;
mod runtime;
mod static_pod;
mod trial_pod;
mod unit;
mod watch;

use futures_util::{FutureExt, join};
use mcfgd_analysis::plan::Plan;
use mcfgd_core::{
    base::text,
    model::Action,
    stored::{Baseline, Doubt, RecordKind, Sign},
};
use mcfgd_engine::{
    Event, Fault,
    gate::{Look, Series, Terms, Trigger, Watch},
};
use tokio::time::{Instant, sleep};

use self::watch::{Gate, once};
pub use self::{
    other_units::is_meant_to_be_down,
    runtime::wait as wait_for_runtime,
    trial_pod::{is_trial as is_trial_pod, sweep as sweep_trial_pods},
};
use super::node::LocalNode;

/// Whether a sign holds, or else why not.
type Finding = Result<(), String>;

#[derive(Default)]
pub struct Before {
    pub baseline: Baseline,
    /// The signs that this host cannot show, each with the reason.
    pub not_checked: Vec<String>,
}

/// What works before `plan` is carried out.
pub async fn before(node: &LocalNode, plan: &Plan, kind: RecordKind) -> Result<Before, Fault> {
    let _pinned = node.pin_kubelet();
    let only_drains = plan
        .actions
        .iter()
        .all(|planned| planned.action == Action::Drain);
    let mut before = Before::default();
    let baseline = &mut before.baseline;
    baseline.is_quick = only_drains && plan.pods.is_empty();
    baseline.kubelet_unit = Some(plan.kubelet_unit.clone());
    baseline.health_checks = health_check::before(node, plan).await;
    if !plan.does_something() {
        return Ok(before);
    }
    baseline.units = unit::before(node, plan).await?;
    baseline.other_units = other_units::before(node).await?;
    baseline.runtime = runtime::before(node).await?;
    kernel::before(plan, baseline);
    if baseline.kubelet_is_healthy() {
        with_kubelet(node, plan, kind, &mut before).await;
    } else {
        let why = if node.kubelet().exists() {
            "no kubelet was running before the change"
        } else {
            "mcfgd finds no kubelet here; if a unit runs one, name it in the setting `kubeletUnit`"
        };
        before
            .not_checked
            .push(format!("pods and the Node, as {why}"));
    }
    Ok(before)
}

async fn with_kubelet(node: &LocalNode, plan: &Plan, kind: RecordKind, before: &mut Before) {
    let in_cluster = async {
        let cluster = node::before(node).await;
        let view = cluster.as_ref().ok().and_then(Option::as_ref);
        let (pulls, port) = join!(
            pull::before(node, plan, kind, view),
            kubelet_port::before(node, view)
        );
        (cluster, pulls, port)
    };
    let ((cluster, pulls, port), trial, healthz, local_api) = join!(
        in_cluster,
        trial_pod::before(node),
        healthz::before(plan),
        local_api::before(node)
    );
    let Before {
        baseline,
        not_checked,
    } = before;
    baseline.healthz = healthz;
    baseline.has_local_api = local_api;
    baseline.has_kubelet_port = port.is_some();
    baseline.kubelet_accepts_certificate = port == Some(true);
    baseline.pulls = pulls.found;
    baseline.changes_resolver = pull::changes_resolver(plan);
    baseline.trial = trial.found;
    not_checked.extend(trial.left_out.into_iter().chain(pulls.left_out));
    let mut api_pods = None;
    match cluster {
        Ok(None) => not_checked.push(
            "the Node, the pods' readiness and the kubelet's port, as the node is in no cluster"
                .to_owned(),
        ),
        Ok(Some(view)) => {
            baseline.node_ready = view.ready;
            baseline.pressures = Some(view.pressures);
            match pods::listed(node).await {
                Ok(pods) => api_pods = Some(pods),
                Err(error) => baseline.api_trouble = Some(error.to_string()),
            }
        }
        Err(error) => baseline.api_trouble = Some(error.to_string()),
    }
    // Last, so that little time passes between this and the change. A runtime that fails here has failed the trial.
    let sandboxes = runtime::sandboxes(node).await.unwrap_or_default();
    let api_pods = api_pods.as_deref();
    baseline.static_pods = static_pod::before(
        node,
        plan,
        &sandboxes,
        api_pods.unwrap_or_default(),
        local_api,
    )
    .await;
    pods::before(&sandboxes, api_pods, baseline);
}

/// Gives an old `baseline` the pods and the units that were running at `since`.
pub async fn recall(node: &LocalNode, baseline: &mut Baseline, since: u64) -> Result<(), Fault> {
    pods::recall(node, baseline, since).await;
    other_units::recall(node, baseline, since).await
}

/// What one sign found before the change, and what it had to leave out.
#[derive(Default)]
struct Noted<T> {
    found: T,
    left_out: Vec<String>,
}

pub fn watch<'a>(node: &'a LocalNode, baseline: &'a Baseline, terms: &'a Terms) -> Watch<'a> {
    let gate = Gate {
        node,
        baseline,
        terms,
        started: Instant::now(),
    };
    let pinned = node.pin_kubelet();
    let series = match &terms.trigger {
        Trigger::Recheck(signs) => signs.iter().map(|sign| look_again(gate, sign)).collect(),
        _ => after(gate),
    };
    let deadline = sleep(gate.patience().max(gate.settle_time()));
    Watch {
        series,
        deadline: deadline.map(move |()| drop(pinned)).boxed_local(),
    }
}

/// Causes stand before their effects.
fn after(gate: Gate) -> Vec<Series> {
    announce(&gate);
    let signs = [
        unit::after,
        kernel::after,
        healthz::after,
        runtime::after,
        static_pod::after,
        local_api::after,
        other_units::after,
        node::after,
        pods::after,
        trial_pod::after,
        kubelet_port::after,
        pull::after,
        health_check::after,
    ];
    signs.into_iter().flat_map(|after| after(gate)).collect()
}

fn announce(gate: &Gate) {
    let baseline = gate.baseline;
    if baseline.is_quick {
        return gate
            .node
            .tell(Event::Doing("checking that the node still works"));
    }
    let pods = baseline
        .static_pods
        .iter()
        .map(|pod| format!("the static pod {}", pod.name));
    let checks = baseline
        .health_checks
        .iter()
        .map(|known| format!("the health check {}", known.name));
    let watched = text::list(baseline.units.keys().cloned().chain(pods).chain(checks));
    let seconds = gate.settle_time().as_secs_f32();
    gate.node.tell(Event::Doing(&format!(
        "watching {watched} until up for {seconds} s"
    )));
}

fn look_again<'a>(gate: Gate<'a>, sign: &'a Sign) -> Series<'a> {
    once(sign.clone(), async move {
        let finding = check(gate, sign).await?;
        if !sign.is_passive() {
            gate.node.note_retest(gate.started.elapsed());
        }
        Ok(match finding {
            Ok(()) => Look::Good,
            Err(why) => Look::Doubted(Doubt::new(sign.clone(), why)),
        })
    })
}

async fn check(gate: Gate<'_>, sign: &Sign) -> Result<Finding, Fault> {
    let node = gate.node;
    Ok(match sign {
        Sign::Unit(name) | Sign::UntriedUnit(name) | Sign::SkippedUnit(name) => {
            unit::check(gate, sign, name).await?
        }
        Sign::Sysctl(key, value) => kernel::check(node, key, value),
        Sign::Healthz => healthz::check(node).await,
        Sign::Runtime => runtime::check(node).await,
        Sign::ApiServer | Sign::Node => node::check_ready(node).await,
        Sign::Pressure => node::check_pressure(node).await,
        Sign::LocalApiServer => local_api::check(node).await,
        Sign::Pods(names) => pods::check(node, names).await,
        Sign::TrialPod => trial_pod::check(node).await,
        Sign::Traffic(destination) => trial_pod::check_traffic(node, *destination).await,
        Sign::Pull(registry) => pull::check(node, registry).await,
        Sign::KubeletPort => kubelet_port::check(node).await,
        Sign::StaticPod(name) => static_pod::check(node, name).await,
        Sign::HealthCheck(name) => health_check::check(gate, name).await,
        Sign::OtherUnits | Sign::Kernel | Sign::RunningPods | Sign::Change => {
            Err("it cannot be looked at again".to_owned())
        }
    })
}

/// Whether the node is broken in a way that a person may be mending, by editing the files that `repair` would restore.
pub async fn is_broken(node: &LocalNode, repair: &Plan) -> Result<bool, Fault> {
    let acted = repair
        .actions
        .iter()
        .filter_map(|planned| planned.action.unit());
    for name in acted.chain([repair.kubelet_unit.as_str()]) {
        if node.systemd.unit(name).await?.has_died() {
            return Ok(true);
        }
    }
    if !node
        .systemd
        .unit(&repair.kubelet_unit)
        .await?
        .facts
        .is_running
    {
        return Ok(false);
    }
    let Ok(sandboxes) = runtime::sandboxes(node).await else {
        return Ok(true);
    };
    Ok(static_pod::is_any_crashing(repair, &sandboxes) || local_api::check(node).await.is_err())
}
