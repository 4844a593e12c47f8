//! What a drain does with one pod.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::{api::object::Pod, model::DrainPolicy};

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const DO_NOT_EVICT: &str = "karpenter.sh/do-not-evict";
const MIRROR: &str = "kubernetes.io/config.mirror";
/// The most seconds that a pod gets to stop once `forceAfter` has passed: Kubernetes' default grace period.
const FORCED_GRACE: i64 = 30;
/// How long past the end of its grace period a pod counts as stuck. The kubelet needs a moment to report its end.
const STUCK_AFTER: SignedDuration = SignedDuration::from_secs(10);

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

    fn has_passed(&self, instant: Option<Timestamp>) -> bool {
        instant.is_some_and(|instant| instant <= self.now)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Skip,
    /// It came in spite of the cordon, and so would its successor.
    Leave,
    Terminating,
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

/// A newcomer's own protection holds the drain as any pod's does, but to remove it would never end.
pub fn decide(pod: &Pod, is_newcomer: bool, clocks: &Clocks) -> Verdict {
    match judge(pod, clocks) {
        verdict @ (Verdict::Skip | Verdict::Protected { .. }) => verdict,
        _ if is_newcomer => Verdict::Leave,
        verdict => verdict,
    }
}

fn judge(pod: &Pod, clocks: &Clocks) -> Verdict {
    let metadata = &pod.metadata;
    let controller = metadata
        .owner_references
        .iter()
        .find(|owner| owner.controller);
    if controller.is_some_and(|owner| owner.kind == "DaemonSet")
        || metadata.annotation(MIRROR).is_some()
        || matches!(pod.status.phase.as_str(), "Succeeded" | "Failed")
    {
        return Verdict::Skip;
    }
    let forced = clocks.has_passed(clocks.force);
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

    /// For a ReplicaSet's pod that started at 0, as `changes` alters it, 100 s into a drain that began at 1000.
    fn verdict(changes: &Value, toleration: Option<u64>, force: Option<u64>) -> Verdict {
        let mut pod = json!({
            "metadata": {"ownerReferences": [{"kind": "ReplicaSet", "controller": true}]},
            "status": {"phase": "Running", "startTime": at(0)},
        });
        json_patch::merge(&mut pod, changes);
        let policy = DrainPolicy {
            do_not_disrupt_toleration: toleration.map(Duration::from_secs),
            force_after: force.map(Duration::from_secs),
        };
        let pod: Pod = serde_json::from_value(pod).unwrap();
        decide(
            &pod,
            pod.metadata.uid == "new",
            &Clocks::new(&policy, at(1000), at(1100), SignedDuration::ZERO),
        )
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
        let ending = |end, grace| json!({"metadata": {"deletionTimestamp": at(end), "deletionGracePeriodSeconds": grace}});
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
