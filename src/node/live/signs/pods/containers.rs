//! A running pod's containers must still be the same ones. The runtime is asked, so this needs no API server.

use std::{collections::BTreeMap, time::Duration};

use mcfgd_api::ApiError;
use mcfgd_core::{
    base::text,
    stored::{Doubt, Failure, RunningPod, Sign, Standing},
};
use mcfgd_engine::gate::{Look, Series, Trigger};
use mcfgd_host::cri::{Container, CriError, Exit};

use super::{listed, standing_now};
use crate::live::signs::{
    local_api::API_SERVER,
    runtime,
    watch::{API_INTERVAL, Gate, Streak, every},
};

/// Time for the others that die with the first, and for the API server to show that a pod was deleted.
const AFTERMATH: Duration = Duration::from_secs(2);
/// The pods that talk to these exit when they are away.
const RELIED_ON: [&str; 2] = [API_SERVER, "etcd"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Death {
    Killed,
    Crashed,
}

pub fn watch(gate: Gate) -> Option<Series> {
    let is_fresh = matches!(gate.terms.trigger, Trigger::Change | Trigger::NextStart)
        && !gate.terms.after_boot;
    let loses_api = gate
        .baseline
        .static_pods
        .iter()
        .any(|pod| RELIED_ON.contains(&pod.name.as_str()));
    if gate.baseline.workload.is_empty() || !is_fresh || loses_api {
        return None;
    }
    let mut deaths = BTreeMap::new();
    let mut streak = Streak::default();
    Some(every(Sign::RunningPods, API_INTERVAL, async move || {
        if let Err(error) = note_deaths(gate, &mut deaths).await {
            let reason = format!("the running containers could not be listed: {error}");
            return Ok(Look::Hoped(Doubt::new(Sign::Runtime, reason)));
        }
        Ok(judge(gate, &mut deaths, &mut streak).await)
    }))
}

/// By pod. `None` for one that has ended in a way that says nothing about the change.
type Deaths<'a> = BTreeMap<&'a str, (&'a RunningPod, Option<Death>)>;

async fn note_deaths<'a>(gate: Gate<'a>, deaths: &mut Deaths<'a>) -> Result<(), CriError> {
    let cri = runtime::connect(gate.node).await?;
    let sandboxes = cri.sandboxes().await?;
    let listed = |id: &String| {
        let mut containers = sandboxes.iter().flat_map(|sandbox| &sandbox.containers);
        containers.find(|container| container.id == *id)
    };
    let is_down = |now: &Option<&Container>| now.is_none_or(|container| !container.is_running);
    let mut watched = gate
        .baseline
        .workload
        .iter()
        .flat_map(|pod| &pod.containers);
    let has_survivors = watched.any(|id| !is_down(&listed(id)));
    for pod in &gate.baseline.workload {
        if let Some(dead) = pod.containers.iter().map(listed).find(is_down)
            && !deaths.contains_key(pod.name.as_str())
        {
            let exit = match dead {
                Some(container) => cri.ending(&container.id).await?.exit(),
                None => Exit::Unknown,
            };
            let death = death(exit, pod.is_finite, standing_now(&gate, pod), has_survivors);
            deaths.insert(&pod.name, (pod, death));
        }
    }
    Ok(())
}

fn death(exit: Exit, is_finite: bool, standing: Standing, has_survivors: bool) -> Option<Death> {
    let should_last = !is_finite && standing == Standing::Steady;
    match exit {
        _ if standing == Standing::Restarting => None,
        Exit::Success => None,
        Exit::Failure => should_last.then_some(Death::Crashed),
        Exit::Signal => Some(Death::Killed),
        // A runtime that stops may miss an ordinary exit, and the kubelet soon removes a container that crashes twice.
        // A runtime that has lost its containers has lost them all.
        Exit::Unknown => (should_last || !has_survivors).then_some(Death::Killed),
    }
}

async fn judge(gate: Gate<'_>, deaths: &mut Deaths<'_>, streak: &mut Streak) -> Look {
    if deaths.values().all(|(_, death)| death.is_none()) {
        streak.end();
        return Look::Good;
    }
    if !streak.lasts(AFTERMATH) {
        return Look::Settling;
    }
    let is_excuse_possible =
        |(pod, death): &(&RunningPod, Option<Death>)| pod.uid.is_some() && death.is_some();
    let is_certain = !deaths.values().any(is_excuse_possible) || excuse(gate, deaths).await.is_ok();
    match failure(gate, deaths) {
        None => Look::Good,
        Some(failure) if is_certain => Look::Bad(failure),
        Some(failure) => Look::Awaited(failure),
    }
}

/// Forgets the deaths that the API server explains.
async fn excuse(gate: Gate<'_>, deaths: &mut Deaths<'_>) -> Result<(), ApiError> {
    let api_pods = listed(gate.node).await?;
    for (pod, death) in deaths.values_mut().filter(|(pod, _)| pod.uid.is_some()) {
        let now = api_pods
            .iter()
            .find(|listed| Some(&listed.metadata.uid) == pod.uid.as_ref());
        // A pod that the kubelet has ended, and has a reason for, is judged with the losses.
        let has_reason = now.is_some_and(|now| {
            !now.status.reason.is_empty() || now.may_be_failing() && !pod.is_finite
        });
        if now.is_none_or(|now| now.metadata.deletion_timestamp.is_some()) || has_reason {
            *death = None;
        }
    }
    Ok(())
}

fn failure(gate: Gate, deaths: &Deaths) -> Option<Failure> {
    let named = |kind: fn(Death) -> bool| {
        let dead = deaths
            .iter()
            .filter(move |(_, (_, death))| death.is_some_and(kind));
        Vec::from_iter(dead.map(|(name, _)| (*name).to_owned()))
    };
    let (killed, all) = (named(|death| death == Death::Killed), named(|_| true));
    if killed.len() > 1 {
        let cause = format!(
            "the containers of {} died together: {}",
            text::count(killed.len(), "pod"),
            text::list(killed)
        );
        let failure = Failure::of(Sign::RunningPods, cause);
        return Some(failure.explained_by(gate.baseline.runtime_unit()));
    }
    if all.is_empty() {
        return None;
    }
    let cause = format!("a container died in {}", text::list(&all));
    Some(Failure::of(Sign::Pods(all.into_iter().collect()), cause).if_it_recurs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_exit_counts_only_if_the_container_should_have_lasted_or_all_are_gone() {
        let killed = Some(Death::Killed);
        for (is_finite, standing, has_survivors, expected) in [
            (false, Standing::Steady, true, killed),
            (true, Standing::Steady, true, None),
            (false, Standing::Young, true, None),
            (true, Standing::Young, false, killed),
            (false, Standing::Restarting, false, None),
        ] {
            let found = death(Exit::Unknown, is_finite, standing, has_survivors);
            assert_eq!(found, expected, "{is_finite} {standing:?} {has_survivors}");
        }
    }
}
