//! What a drain does with one pod.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use mcfgd_core::{model::DrainPolicy, stored::DrainMemory};

use crate::object::Pod;

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const DO_NOT_EVICT: &str = "karpenter.sh/do-not-evict";
const MIRROR: &str = "kubernetes.io/config.mirror";
/// The most seconds that a pod gets to stop once `forceAfter` has passed: Kubernetes' default grace period.
const FORCED_GRACE: i64 = 30;
/// How long past the end of its grace period a pod counts as stuck. The kubelet needs a moment to report its end.
const STUCK_AFTER: SignedDuration = SignedDuration::from_secs(10);

/// How long past its deletion deadline a pod holds the drain.
const OVERDUE_AFTER: SignedDuration = SignedDuration::from_mins(1);
/// The priority of `system-cluster-critical`, the lower of the two critical classes.
const CRITICAL: i64 = 2_000_000_000;

/// What earlier passes know of a pod.
#[derive(Clone, Copy, Default)]
pub struct Seen {
    /// It came after the cordon.
    pub is_newcomer: bool,
    pub terminating_for: SignedDuration,
}

impl Seen {
    /// `elapsed` is how long the drain has counted.
    pub fn of(pod: &Pod, memory: &mut DrainMemory, elapsed: SignedDuration) -> Self {
        let uid = &pod.metadata.uid;
        Self {
            is_newcomer: memory.is_newcomer(uid),
            terminating_for: match pod.metadata.deletion_timestamp {
                Some(_) => memory.note_terminating(uid, elapsed),
                None => SignedDuration::ZERO,
            },
        }
    }
}

/// The instants at which the administrator's two settings take effect.
pub struct Clocks {
    now: Timestamp,
    toleration: Option<Timestamp>,
    pub force: Option<Timestamp>,
    /// How far this machine's clock has been stepped forward during the drain.
    stepped: SignedDuration,
}

impl Clocks {
    pub fn new(
        policy: &DrainPolicy,
        started: Timestamp,
        now: Timestamp,
        stepped: SignedDuration,
    ) -> Self {
        let after = |wait: Option<Duration>| started.checked_add(wait?).ok();
        // A clock that was set back must not revive a mark that `0s` says to ignore.
        let now = now.max(started);
        Self {
            now,
            toleration: after(policy.do_not_disrupt_toleration),
            force: after(policy.force_after),
            stepped,
        }
    }

    /// A time from a pod, on this machine's clock as it is now.
    fn local(&self, stamp: Timestamp) -> Timestamp {
        stamp.checked_add(self.stepped).unwrap_or(Timestamp::MAX)
    }

    pub fn is_forced(&self) -> bool {
        self.has_passed(self.force)
    }

    fn has_passed(&self, instant: Option<Timestamp>) -> bool {
        instant.is_some_and(|instant| instant <= self.now)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Skip,
    /// It came in spite of the cordon, and so would its successor.
    Leave,
    Terminating,
    /// It should have ended long ago, and is left as it is.
    Overdue,
    /// It is critical, and others may need it while they stop.
    Later,
    Protected {
        reasons: Vec<String>,
        until: Option<Timestamp>,
    },
    /// Budgets still apply.
    Evict {
        overruled: Vec<String>,
    },
    /// Remove it whatever its budget says.
    Force {
        overruled: Vec<String>,
        grace: i64,
    },
    /// Shorten the grace period of a pod that is terminating.
    Hasten {
        grace: i64,
    },
}

/// The verdicts for all the pods of a node, in the same order.
pub fn decide(pods: &[(&Pod, Seen)], clocks: &Clocks) -> Vec<Verdict> {
    let alone = |(pod, seen): &(&Pod, Seen)| decide_alone(pod, *seen, clocks);
    let is_critical = |pod: &Pod| pod.spec.priority >= CRITICAL;
    let has_ordinary_pods = pods.iter().any(|entry| {
        let is_passed_over = matches!(
            alone(entry),
            Verdict::Skip | Verdict::Leave | Verdict::Overdue
        );
        !is_critical(entry.0) && !is_passed_over
    });
    let in_turn = |entry: &(&Pod, Seen)| match alone(entry) {
        Verdict::Evict { .. } | Verdict::Force { .. }
            if has_ordinary_pods && is_critical(entry.0) =>
        {
            Verdict::Later
        }
        verdict => verdict,
    };
    pods.iter().map(in_turn).collect()
}

/// A newcomer's own protection holds the drain as any pod's does, but to remove it would never end.
fn decide_alone(pod: &Pod, seen: Seen, clocks: &Clocks) -> Verdict {
    match judge(pod, clocks) {
        verdict @ (Verdict::Skip | Verdict::Protected { .. }) => verdict,
        _ if seen.is_newcomer => Verdict::Leave,
        Verdict::Terminating if is_overdue(pod, seen, clocks) => Verdict::Overdue,
        verdict => verdict,
    }
}

/// The deadline is by the API server's clock. So that a node whose clock is ahead cuts no pod short, the drain must
/// also have seen the whole grace period pass.
fn is_overdue(pod: &Pod, seen: Seen, clocks: &Clocks) -> bool {
    let grace = pod.metadata.deletion_grace_period_seconds.unwrap_or(0);
    let is_long_past =
        |deadline| clocks.now.duration_since(clocks.local(deadline)) >= OVERDUE_AFTER;
    pod.metadata.deletion_timestamp.is_some_and(is_long_past)
        && seen.terminating_for.as_secs() >= grace
}

/// Whether a drain has to remove it.
pub fn is_workload(pod: &Pod) -> bool {
    let mut owners = pod.metadata.owner_references.iter();
    let is_of_the_node = owners.any(|owner| owner.controller && owner.kind == "DaemonSet")
        || pod.metadata.annotation(MIRROR).is_some();
    !is_of_the_node && !pod.has_ended()
}

fn judge(pod: &Pod, clocks: &Clocks) -> Verdict {
    let metadata = &pod.metadata;
    let controller = metadata
        .owner_references
        .iter()
        .find(|owner| owner.controller);
    if !is_workload(pod) {
        return Verdict::Skip;
    }
    let forced = clocks.is_forced();
    if let Some(deadline) = metadata.deletion_timestamp {
        return match metadata.deletion_grace_period_seconds.unwrap_or(0) {
            _ if !forced => Verdict::Terminating,
            // Only a finalizer keeps the object, and no deletion gets past that.
            0 => Verdict::Skip,
            grace if grace > FORCED_GRACE => Verdict::Hasten {
                grace: FORCED_GRACE,
            },
            _ if clocks.now.duration_since(clocks.local(deadline)) >= STUCK_AFTER => {
                Verdict::Hasten { grace: 0 }
            }
            _ => Verdict::Terminating,
        };
    }

    let mut protections =
        Vec::from_iter(mark(pod, clocks).filter(|(_, end)| !clocks.has_passed(*end)));
    if controller.is_none() {
        protections.push(("no controller would recreate it".to_owned(), None));
    }
    let own_end = protections.last().and_then(|(_, end)| *end);
    let mut reasons = Vec::from_iter(protections.into_iter().map(|(reason, _)| reason));
    if forced {
        let asked = pod
            .spec
            .termination_grace_period_seconds
            .unwrap_or(FORCED_GRACE);
        reasons.extend((asked > FORCED_GRACE).then(|| format!("it asks for {asked} s to stop")));
        Verdict::Force {
            overruled: reasons,
            grace: asked.min(FORCED_GRACE),
        }
    } else if reasons.is_empty() || clocks.has_passed(clocks.toleration) {
        Verdict::Evict { overruled: reasons }
    } else {
        Verdict::Protected {
            reasons,
            until: [own_end, clocks.toleration, clocks.force]
                .into_iter()
                .flatten()
                .min(),
        }
    }
}

/// The pod's own request to stay, and when that ends. As for Karpenter, a value that is neither `true` nor a
/// positive duration is no request.
fn mark(pod: &Pod, clocks: &Clocks) -> Option<(String, Option<Timestamp>)> {
    let reason = |key| format!("it is marked {key}");
    if let Some(key) = [DO_NOT_DISRUPT, DO_NOT_EVICT]
        .into_iter()
        .find(|key| pod.metadata.annotation(key) == Some("true"))
    {
        return Some((reason(key), None));
    }
    let length = pod
        .metadata
        .annotation(DO_NOT_DISRUPT)?
        .parse()
        .ok()
        .filter(SignedDuration::is_positive)?;
    Some((
        reason(DO_NOT_DISRUPT),
        pod.status
            .start_time
            .and_then(|start| clocks.local(start).checked_add(length).ok()),
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Verdict::*, *};

    const MARKED: &str = "it is marked karpenter.sh/do-not-disrupt";
    const BARE: &str = "no controller would recreate it";

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// A ReplicaSet's pod that started at 0, as `changes` alters it.
    fn pod(changes: &Value) -> Pod {
        let mut pod = json!({
            "metadata": {"ownerReferences": [{"kind": "ReplicaSet", "controller": true}]},
            "status": {"phase": "Running", "startTime": at(0)},
        });
        json_patch::merge(&mut pod, changes);
        serde_json::from_value(pod).unwrap()
    }

    /// 100 s into a drain that began at 1000.
    fn clocks(toleration: Option<u64>, force: Option<u64>) -> Clocks {
        let policy = DrainPolicy {
            do_not_disrupt_toleration: toleration.map(Duration::from_secs),
            force_after: force.map(Duration::from_secs),
        };
        Clocks::new(&policy, at(1000), at(1100), SignedDuration::ZERO)
    }

    fn verdict(changes: &Value, toleration: Option<u64>, force: Option<u64>) -> Verdict {
        let pod = pod(changes);
        let seen = Seen {
            is_newcomer: pod.metadata.uid == "new",
            ..Seen::default()
        };
        decide_alone(&pod, seen, &clocks(toleration, force))
    }

    fn ending(deadline: i64, grace: i64) -> Value {
        json!({"metadata": {"deletionTimestamp": at(deadline), "deletionGracePeriodSeconds": grace}})
    }

    #[test]
    fn a_critical_pod_goes_when_no_ordinary_pod_holds_the_drain() {
        let critical = pod(&json!({"spec": {"priority": CRITICAL}}));
        let evict = || Evict {
            overruled: Vec::new(),
        };
        let daemon =
            json!({"metadata": {"ownerReferences": [{"kind": "DaemonSet", "controller": true}]}});
        for (other, force, expected) in [
            (json!({}), None, Later),
            (json!({"spec": {"priority": CRITICAL - 1}}), Some(0), Later),
            (ending(1110, 30), None, Later),
            (ending(0, 0), None, evict()),
            (daemon, None, evict()),
            (
                json!({"spec": {"priority": CRITICAL + 1000}}),
                None,
                evict(),
            ),
        ] {
            let pods = [
                (&critical, Seen::default()),
                (&pod(&other), Seen::default()),
            ];
            assert_eq!(decide(&pods, &clocks(None, force))[0], expected, "{other}");
        }
    }

    #[test]
    fn a_pod_is_overdue_only_by_its_deadline_and_by_the_drains_own_count() {
        for (deadline, grace, seen_for, expected) in [
            (1041, 0, 100, Terminating),
            (1040, 0, 0, Overdue),
            (1040, 30, 30, Overdue),
            // This is how a new eviction looks to a node whose clock is ahead.
            (0, 30, 29, Terminating),
        ] {
            let seen = Seen {
                is_newcomer: false,
                terminating_for: SignedDuration::from_secs(seen_for),
            };
            let verdict = decide_alone(&pod(&ending(deadline, grace)), seen, &clocks(None, None));
            assert_eq!(verdict, expected, "{deadline} {grace} {seen_for}");
        }
    }

    #[test]
    fn a_step_of_the_clock_does_not_end_a_pods_own_mark() {
        let pod = json!({
            "metadata": {"annotations": {DO_NOT_DISRUPT: "1h"}, "ownerReferences": [{"controller": true}]},
            "status": {"startTime": at(0)},
        });
        let clocks = Clocks::new(
            &DrainPolicy::default(),
            at(7300),
            at(7300),
            SignedDuration::from_hours(2),
        );
        let expected = Protected {
            reasons: vec![MARKED.to_owned()],
            until: Some(at(10_800)),
        };
        assert_eq!(
            judge(&serde_json::from_value(pod).unwrap(), &clocks),
            expected
        );
    }

    #[test]
    fn each_kind_of_pod_gets_its_verdict() {
        let texts = |reasons: &[&str]| Vec::from_iter(reasons.iter().map(ToString::to_string));
        let hold = |reasons: &[&str], until: Option<i64>| Protected {
            reasons: texts(reasons),
            until: until.map(at),
        };
        let evict = |reasons: &[&str]| Evict {
            overruled: texts(reasons),
        };
        let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
        let marked = |value| annotated(DO_NOT_DISRUPT, value);
        let owned = |kind, controller| json!({"metadata": {"ownerReferences": [{"kind": kind, "controller": controller}]}});
        let lasting = |grace| json!({"spec": {"terminationGracePeriodSeconds": grace}});
        let both =
            json!({"metadata": {"annotations": {DO_NOT_DISRUPT: "1h"}, "ownerReferences": null}});
        let unstarted =
            json!({"metadata": {"annotations": {DO_NOT_DISRUPT: "1s"}}, "status": null});
        let new_and_bare = json!({"metadata": {"uid": "new", "ownerReferences": null}});
        for (pod, toleration, force, expected) in [
            (json!({}), None, None, evict(&[])),
            (owned("DaemonSet", true), None, Some(0), Skip),
            (annotated(MIRROR, "x"), None, Some(0), Skip),
            (json!({"status": {"phase": "Succeeded"}}), None, None, Skip),
            (json!({"status": {"phase": "Failed"}}), None, None, Skip),
            (owned("DaemonSet", false), None, None, hold(&[BARE], None)),
            (owned("ConfigMap", false), Some(0), None, evict(&[BARE])),
            (marked("true"), None, None, hold(&[MARKED], None)),
            (
                marked("true"),
                Some(101),
                Some(500),
                hold(&[MARKED], Some(1101)),
            ),
            (
                marked("true"),
                Some(500),
                Some(200),
                hold(&[MARKED], Some(1200)),
            ),
            (marked("true"), Some(u64::MAX), None, hold(&[MARKED], None)),
            (marked("true"), Some(100), None, evict(&[MARKED])),
            (
                marked("true"),
                None,
                Some(100),
                Force {
                    overruled: texts(&[MARKED]),
                    grace: 30,
                },
            ),
            (marked("1h30m"), None, None, hold(&[MARKED], Some(5400))),
            (marked("10m"), None, None, evict(&[])),
            (marked("false"), None, None, evict(&[])),
            (marked("-1h"), None, None, evict(&[])),
            (
                annotated(DO_NOT_EVICT, "true"),
                None,
                None,
                hold(&["it is marked karpenter.sh/do-not-evict"], None),
            ),
            (both, None, None, hold(&[MARKED, BARE], None)),
            (unstarted, None, None, hold(&[MARKED], None)),
            (json!({"metadata": {"uid": "new"}}), None, None, Leave),
            (json!({"metadata": {"uid": "new"}}), None, Some(0), Leave),
            (new_and_bare.clone(), None, None, hold(&[BARE], None)),
            (new_and_bare, Some(0), None, Leave),
            (
                lasting(5),
                None,
                Some(0),
                Force {
                    overruled: vec![],
                    grace: 5,
                },
            ),
            (
                lasting(86400),
                None,
                Some(0),
                Force {
                    overruled: texts(&["it asks for 86400 s to stop"]),
                    grace: 30,
                },
            ),
            (ending(0, 30), Some(0), None, Terminating),
            (ending(1095, 30), None, Some(0), Terminating),
            (ending(9000, 8000), None, Some(0), Hasten { grace: 30 }),
            (ending(1090, 30), None, Some(0), Hasten { grace: 0 }),
            (ending(1090, 0), None, Some(0), Skip),
        ] {
            assert_eq!(
                verdict(&pod, toleration, force),
                expected,
                "{pod} {toleration:?} {force:?}"
            );
        }
    }
}
