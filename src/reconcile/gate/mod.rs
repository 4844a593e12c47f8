//! The health gate: after a change, whatever was healthy before it must be healthy again.

mod baseline;
mod watch;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, sleep};

use self::watch::{Timing, Verdict, Watch};
use super::{Event, Node, execute::Stop};
use crate::{
    api::{ApiError, NodeApi},
    host::{facts, health},
    kubelet,
    store::{Baseline, Health, PodBaseline, Setback, Unverified},
};

/// A death shows within this time. Looking, unlike listening, also outlasts a restart of the bus.
const LOOK: Duration = Duration::from_millis(40);
const ASK_API: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct Terms {
    /// Staying up counts from this time since boot, or from the unit's start if that is later.
    pub since: u64,
    pub after_boot: bool,
    /// This verifies a rollback.
    pub back: bool,
    /// The change may be what cut the node off, so the API server's silence counts against it.
    pub needs_api: bool,
}

/// What is still awaited, and the setback that it becomes when time runs out.
struct Pending {
    cause: String,
    unit: Option<&'static str>,
    /// The change cannot be blamed for it.
    excusable: bool,
}

/// Returns what could not be confirmed, though it is no ground for a rollback.
pub async fn verify(
    node: &Node,
    baseline: &Baseline,
    terms: Terms,
) -> Result<Vec<Unverified>, Stop> {
    let (settle, patience) = (node.settings.settle_time, node.settings.start_timeout);
    let pods = baseline
        .pods
        .iter()
        .map(|pod| format!("the static pod {}", pod.name));
    let watched = crate::base::text::list(baseline.units.keys().cloned().chain(pods));
    node.tell(Event::Doing(&format!(
        "watching {watched} until up for {} s",
        settle.as_secs_f32()
    )));

    let start = Instant::now();
    let mut watches: Vec<_> = baseline
        .units
        .iter()
        .map(|(name, health)| (name, *health, Watch::default()))
        .collect();
    let (mut unverified, mut kubelet_since, mut next_ask) = (Vec::new(), terms.since, start);
    loop {
        let timing = Timing {
            now: facts::uptime(),
            settle,
            overdue: start.elapsed() >= patience,
            terms,
        };
        let (mut settled, mut given_up) = (true, Vec::new());
        for (name, health, watch) in &mut watches {
            let unit = node.systemd.unit(name).await?;
            if *name == kubelet::UNIT {
                kubelet_since = unit.active_since.max(terms.since);
            }
            match watch.judge(&unit, &timing) {
                Verdict::Up => {}
                Verdict::Waiting => settled = false,
                Verdict::Down(how) if *health == Health::Healthy => {
                    let unit = Some((*name).clone());
                    return Err(Stop::Unhealthy(Setback {
                        cause: format!("{name} {how}"),
                        unit,
                        not_the_change: false,
                    }));
                }
                Verdict::Down(how) => {
                    let note = format!("{name} {how}, as it was failing before");
                    unverified.push(Unverified {
                        note,
                        unit: Some((*name).clone()),
                    });
                    given_up.push(*name);
                }
            }
        }
        watches.retain(|(name, ..)| !given_up.contains(name));
        if settled && Instant::now() >= next_ask {
            let Some(pending) = beyond_units(node, baseline, terms, kubelet_since).await else {
                return Ok(unverified);
            };
            if start.elapsed() >= patience.max(settle) {
                let cause = format!(
                    "{} within {} s (startTimeout)",
                    pending.cause,
                    patience.as_secs()
                );
                let unit = pending.unit.map(str::to_owned);
                if !pending.excusable {
                    return Err(Stop::Unhealthy(Setback {
                        cause,
                        unit,
                        not_the_change: false,
                    }));
                }
                unverified.push(Unverified {
                    note: cause,
                    unit: None,
                });
                return Ok(unverified);
            }
            next_ask = Instant::now() + ASK_API;
        }
        sleep(LOOK).await;
    }
}

/// The checks that follow once the units have stayed up.
async fn beyond_units(
    node: &Node,
    baseline: &Baseline,
    terms: Terms,
    kubelet_since: u64,
) -> Option<Pending> {
    let watches_kubelet = baseline.units.get(kubelet::UNIT) == Some(&Health::Healthy);
    let of_kubelet = |cause| {
        Some(Pending {
            cause,
            unit: Some(kubelet::UNIT),
            excusable: false,
        })
    };
    // Which address is right depends on whether the kubelet was restarted; a change may also turn healthz off.
    if let ([Some(before), after], true) = (baseline.healthz, watches_kubelet)
        && let Some(expected) = if terms.back { Some(before) } else { after }
        && !health::answers(expected).await
        && (expected == before || !health::answers(before).await)
    {
        return of_kubelet(format!("the kubelet did not answer on {expected}"));
    }
    let needs_node = watches_kubelet && baseline.node_ready;
    if !needs_node && baseline.pods.is_empty() {
        return None;
    }
    let ask = async {
        let api = node
            .api()
            .await?
            .ok_or_else(|| ApiError::new("read the kubeconfig", "it has gone"))?;
        if needs_node && !api.node().await?.is_some_and(|node| node.ready) {
            return Ok(of_kubelet("the Node did not become Ready".to_owned()));
        }
        // The kubelet stamps its Lease with this machine's clock.
        let age = SignedDuration::from_micros(
            facts::uptime()
                .saturating_sub(kubelet_since)
                .try_into()
                .unwrap_or(0),
        );
        let is_fresh = |renewed: String| {
            renewed
                .parse()
                .is_ok_and(|at| Timestamp::now().duration_since(at) < age)
        };
        if needs_node && !api.lease_renewed().await?.is_some_and(is_fresh) {
            return Ok(of_kubelet("the kubelet did not renew its Lease".to_owned()));
        }
        for pod in &baseline.pods {
            if let Some(pending) = await_pod(&api, pod, terms).await? {
                return Ok(Some(pending));
            }
        }
        Ok(None)
    };
    ask.await.unwrap_or_else(|error: ApiError| {
        Some(Pending {
            cause: format!("the API server did not answer ({error})"),
            unit: None,
            excusable: !terms.needs_api,
        })
    })
}

async fn await_pod(
    api: &NodeApi,
    pod: &PodBaseline,
    terms: Terms,
) -> Result<Option<Pending>, ApiError> {
    let mirror = api.mirror_pod(&pod.namespace, &pod.name).await?;
    let (how, excusable) = match mirror {
        Some(mirror)
            if mirror.ready
                && (terms.back || Some(&mirror.config_hash) != pod.old_hash.as_ref()) =>
        {
            return Ok(None);
        }
        // A patch that only spells out defaults gives the kubelet no reason to.
        Some(mirror) if mirror.ready => ("was not started anew", true),
        _ => ("did not come back Ready", !pod.was_ready),
    };
    Ok(Some(Pending {
        cause: format!("the static pod {} {how}", pod.name),
        unit: Some(kubelet::UNIT),
        excusable,
    }))
}
