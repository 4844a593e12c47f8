//! How things stand before a change, and again later for what a change left in doubt.

use std::collections::BTreeSet;

use tokio::time::{Instant, sleep};

use super::{
    LOOK, Terms, beyond_units,
    watch::{Timing, Verdict, Watch},
};
use crate::{
    api::ApiError,
    host::{
        facts, health,
        systemd::{Activity, BusError, Unit},
    },
    kubelet,
    plan::{Cause, Plan},
    reconcile::{Event, Fault, Node, work::Work},
    store::{Baseline, Health, PodBaseline},
};

const AS_IT_IS: Terms = Terms {
    since: 0,
    after_boot: false,
    back: true,
    needs_api: true,
};

impl Work<'_> {
    pub async fn baseline(&self, plan: &Plan) -> Result<Baseline, Fault> {
        let mut baseline = Baseline::default();
        if !self.node.root.is_live() {
            return Ok(baseline);
        }
        let acted = plan
            .actions
            .iter()
            .filter_map(|planned| planned.action.unit());
        let mut names: BTreeSet<_> = acted
            .chain(plan.replaced.iter().map(String::as_str))
            .collect();
        let changes_kubelet = plan
            .changes
            .iter()
            .any(|change| change.concerns_kubelet && change.cause == Cause::Desired);
        if !names.is_empty() || plan.is_disruptive() || changes_kubelet {
            names.insert(kubelet::UNIT);
        }
        for name in names {
            if let Some(health) = health_of(self.node, name).await? {
                baseline.units.insert(name.to_owned(), health);
            }
        }
        let kubelet_is_healthy = baseline.units.get(kubelet::UNIT) == Some(&Health::Healthy);
        if let (true, Some(address)) = (kubelet_is_healthy, plan.healthz[0])
            && health::answers(address).await
        {
            baseline.healthz = plan.healthz;
        }
        if (kubelet_is_healthy || !plan.pods.is_empty())
            && let Err(error) = self.ask_api(plan, &mut baseline).await
        {
            self.node.tell(Event::Trouble(&format!(
                "{error}; the Node's readiness will not be checked"
            )));
        }
        Ok(baseline)
    }

    async fn ask_api(&self, plan: &Plan, baseline: &mut Baseline) -> Result<(), ApiError> {
        let Some(api) = self.node.api().await? else {
            return Ok(());
        };
        let Some(node) = api.node().await? else {
            return Ok(());
        };
        baseline.node_ready = node.ready;
        for pod in &plan.pods {
            let mirror = api.mirror_pod(&pod.namespace, &pod.name).await?;
            // After the platform's rewrite the pod is being replaced anyway, perhaps by the same one in the end.
            let is_ours = pod.cause == Cause::Desired;
            baseline.pods.push(PodBaseline {
                namespace: pod.namespace.clone(),
                name: pod.name.clone(),
                was_ready: mirror.as_ref().is_some_and(|mirror| mirror.ready),
                old_hash: mirror.filter(|_| is_ours).map(|mirror| mirror.config_hash),
            });
        }
        Ok(())
    }

    /// Forgets the doubts about units that have since become healthy, or have gone.
    pub async fn recheck_units(&mut self) -> Result<(), Fault> {
        if !self.node.root.is_live() {
            return Ok(());
        }
        let is_up =
            |unit: &Unit| Watch::default().judge(unit, &timing(self.node, false)) == Verdict::Up;
        let is_gone =
            |unit: &Unit| matches!(unit.facts.load_state.as_str(), "not-found" | "masked");
        for name in self
            .state
            .unverified
            .iter()
            .filter_map(|doubt| doubt.unit.clone())
            .collect::<BTreeSet<_>>()
        {
            let unit = self.node.systemd.unit(&name).await?;
            self.state.unverified.retain(|doubt| {
                doubt.unit.as_ref() != Some(&name) || !(is_up(&unit) || is_gone(&unit))
            });
        }
        let Some(stuck) = &self.state.stuck else {
            return Ok(());
        };
        for (name, _) in stuck
            .baseline
            .units
            .iter()
            .filter(|(_, health)| **health == Health::Healthy)
        {
            let unit = self.node.systemd.unit(name).await?;
            if !(is_up(&unit) || is_gone(&unit)) {
                return Ok(());
            }
        }
        if beyond_units(self.node, &stuck.baseline, AS_IT_IS, 0)
            .await
            .is_none()
        {
            self.state.stuck = None;
        }
        Ok(())
    }
}

fn timing(node: &Node, overdue: bool) -> Timing {
    Timing {
        now: facts::uptime(),
        settle: node.settings.settle_time,
        overdue,
        terms: AS_IT_IS,
    }
}

/// `None` if there is no such unit. One look does not tell a unit that has just started from one that
/// crash-loops, so that one is watched.
async fn health_of(node: &Node, name: &str) -> Result<Option<Health>, BusError> {
    let (start, mut watch, mut told) = (Instant::now(), Watch::default(), false);
    loop {
        let unit = node.systemd.unit(name).await?;
        let is_at_rest = |unit: &Unit| unit.activity == Activity::Stopped && !unit.condition_failed;
        return Ok(Some(
            match watch.judge(
                &unit,
                &timing(node, start.elapsed() >= node.settings.start_timeout),
            ) {
                _ if unit.facts.load_state == "not-found" && unit.activity != Activity::Running => {
                    return Ok(None);
                }
                Verdict::Up => Health::Healthy,
                Verdict::Down(_) if is_at_rest(&unit) => Health::Stopped,
                Verdict::Down(_) => Health::Failing,
                Verdict::Waiting => {
                    if !std::mem::replace(&mut told, true) {
                        node.tell(Event::Doing(&format!(
                            "{name} has only just started; seeing whether it stays up"
                        )));
                    }
                    sleep(LOOK).await;
                    continue;
                }
            },
        ));
    }
}
