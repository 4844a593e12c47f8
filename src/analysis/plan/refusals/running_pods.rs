//! Harm to running pods that no rollback could cure, and that is therefore kept from happening.
//!
//! What the change is to blame for is an error. What the pods or the API server may put right is a reason to wait.

use std::collections::BTreeSet;

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, text},
    model::Action,
    unit,
};

use crate::{
    kubelet::{self, Facts, Pod, Replacement, Resource, Review, Shortage, View, Workload},
    plan::{
        Actions, Cause, Draft, PathChange,
        disruption::needs_drain::{drain_and_restart, policy_text},
        files::static_pods::{StaticPod, static_pods},
    },
    runtime::{self, Harm, Hazard},
};

/// With one of these gone there may be no API server to wait for.
const CONTROL_PLANE: [&str; 2] = ["etcd", "kube-apiserver"];

#[derive(Default)]
struct Objections {
    findings: Vec<Diagnostic>,
    waits: Vec<Diagnostic>,
}

/// What is known of the node's pods.
struct Census<'a> {
    facts: &'a Facts,
    workload: &'a Workload,
    /// Those that have not finished. `Err` says why the API server could not tell, on a node that has some of its pods.
    pods: Result<Vec<&'a Pod>, &'a str>,
}

impl Draft<'_> {
    /// Whether the change can cost pods, so that [`Facts::workload`] is needed to complete the plan.
    pub fn needs_workload(&self) -> bool {
        let units = self.units_in_question();
        if self.changes.is_empty() && units.is_empty() {
            return false;
        }
        kubelet::needs_workload(self.context.kubelet, &self.kubelet)
            || self.restarts(&units, self.kubelet.unit())
            || !self.hazards(&units).is_empty()
            || !self.replacement("").grows().is_empty()
    }

    /// Returns the reasons to wait.
    pub(crate) fn check_running_pods(
        &self,
        facts: &Facts,
        review: &Review,
        actions: &mut Actions,
        found: &mut Diagnostics,
    ) -> Vec<Diagnostic> {
        let Some(workload) = &facts.workload else {
            return Vec::new();
        };
        let node_name = facts.node.as_ref().map_or("", |node| node.name());
        let own = self.static_pods_now(node_name);
        let census = Census {
            facts,
            workload,
            pods: match &workload.pods {
                Ok(pods) => Ok(running(pods, &own)),
                Err(reason) if facts.is_in_cluster && self.has_pods_of_cluster() => Err(reason),
                Err(_) => Ok(own.iter().collect()),
            },
        };
        let mut objections = Objections::default();
        for hazard in self.hazards(&actions.restarted()) {
            self.check_hazard(&hazard, &census, actions, &mut objections);
        }
        let replacement = self.replacement(node_name);
        self.check_static_pods(&replacement, &census, actions, &mut objections);
        if !actions.drains() {
            objections
                .waits
                .extend(self.wait_for_pods(&replacement, &census, review, actions));
        }

        let Objections { findings, waits } = objections;
        // The way back must always be open.
        if self.context.goes_back {
            found.extend(
                findings
                    .into_iter()
                    .chain(waits)
                    .map(Diagnostic::into_warning),
            );
            return Vec::new();
        }
        found.extend(findings);
        waits
    }

    /// The kubelet's admission at its next start, which no setting of this change is to blame for.
    fn wait_for_pods(
        &self,
        replacement: &Replacement,
        census: &Census,
        review: &Review,
        actions: &Actions,
    ) -> Option<Diagnostic> {
        let restarts = self.restarts(&actions.restarted(), self.kubelet.unit());
        let pods = match &census.pods {
            Ok(pods) => replacement.apply(pods),
            Err(reason) => {
                let is_tighter = review.forecast.as_ref()?.needs_pods;
                let counts = restarts || self.kubelet_changes().next().is_some();
                let change = "the change leaves the pods less room";
                return (is_tighter && counts).then(|| unknown_pods(change, reason));
            }
        };
        // A kubelet that is down does the same at any start, and this change may be what mends it.
        let node = census.facts.node.as_ref();
        let node = node.filter(|node| restarts && node.has_kubelet())?;
        let capacity = &census.workload.capacity;
        let rejected = kubelet::rejected_at_start(self.view_after(), node, capacity, &pods)?;
        Some(rejected.help(
            "remove the cause, move these pods away, or put a Drain in the policy that restarts the kubelet",
        ))
    }

    fn check_hazard(
        &self,
        hazard: &Hazard,
        census: &Census,
        actions: &mut Actions,
        objections: &mut Objections,
    ) {
        let Hazard { unit, cause, .. } = hazard;
        let (verb, allowing) = match hazard.harm {
            Harm::Kills => ("kill", drain_and_restart(unit)),
            Harm::Strands => ("lose track of", vec![Action::Reboot]),
        };
        let harm = |pods: &str| format!("{cause}, so a restart of {unit} would {verb} {pods}");
        let culprits = self.changes_among(|change| {
            let mut inputs = hazard.inputs.iter();
            inputs.any(|input| change.step.path.is_within(input.as_str()))
        });
        let pods = match &census.pods {
            _ if actions.drains() => Vec::new(),
            Ok(pods) if is_drained(census, pods) => Vec::new(),
            Ok(pods) => pods.clone(),
            Err(reason) => {
                return objections
                    .waits
                    .push(unknown_pods(&harm("every pod"), reason));
            }
        };
        if !pods.is_empty() {
            let error = Diagnostic::error(harm(&named(&pods))).help(format!(
                "keep the node's own value, or give the path this policy in a MachineConfiguration:{}",
                policy_text(&culprits, &allowing)
            ));
            return self.object(error, &culprits, objections);
        }

        if hazard.harm == Harm::Strands {
            if actions.has(&Action::Reboot) {
                return;
            }
            if actions.drains() {
                actions.imply(
                    Action::Restart(unit.clone()),
                    "the move must be over before pods return",
                );
                if culprits.iter().any(|change| change.drop_in.is_some()) {
                    actions.imply(
                        Action::DaemonReload,
                        &format!("a drop-in of {unit} changed"),
                    );
                }
            }
        }
        let remedy = match hazard.harm {
            Harm::Kills => "drain the node before each restart",
            Harm::Strands => "use a Reboot, which also ends the DaemonSet and static pods",
        };
        let warning = Diagnostic::warning(harm("every pod that runs then"));
        objections.findings.push(warning.help(remedy));
    }

    fn check_static_pods(
        &self,
        replacement: &Replacement,
        census: &Census,
        actions: &Actions,
        objections: &mut Objections,
    ) {
        let grows = replacement.grows();
        if grows.is_empty() {
            return;
        }
        let (pods, node) = match (&census.pods, &census.facts.node) {
            (Ok(pods), Some(node)) => (pods, node),
            (Err(reason), _)
                if !actions.drains() && self.may_crowd(replacement, &grows, census) =>
            {
                let change = "a static pod leaves the other pods less room";
                return objections.waits.push(unknown_pods(change, reason));
            }
            _ => return,
        };
        let folder = self.kubelet.static_pod_path();
        let folder = folder.and_then(|folder| self.layout.tree().resolve(&folder).ok());
        let culprits = self.changes_among(|change| {
            folder
                .as_ref()
                .is_some_and(|folder| change.step.path.is_within(folder.as_str()))
        });
        // The kubelet that runs now takes the manifest up, before any restart.
        let error = match replacement.shortage(pods, &node.allocatable()) {
            Some(Shortage::Lasting(error)) => error.help("lower its requests"),
            Some(Shortage::UnlessDrained(error)) if !actions.drains() => error.help(format!(
                "lower its requests, move pods away, or give the path this policy in a MachineConfiguration:{}",
                policy_text(&culprits, &[Action::Drain])
            )),
            _ => return,
        };
        self.object(error, &culprits, objections);
    }

    /// For when the API server is away, which the new pod may be there to end.
    fn may_crowd(&self, replacement: &Replacement, grows: &[Resource], census: &Census) -> bool {
        let is_control_plane = |pod: &Pod| {
            let name = pod.name.strip_prefix("kube-system/");
            name.is_some_and(|name| CONTROL_PLANE.contains(&name))
        };
        if replacement.new.iter().any(is_control_plane) {
            return false;
        }
        let room = self.context.kubelet.allocatable(&census.workload.capacity);
        let most_pods = self
            .pod_folders()
            .map(|folders| folders.len() + replacement.new.len());
        let has_place = most_pods.zip(room.get(&Resource::Pods));
        grows != [Resource::Pods] || has_place.is_none_or(|(pods, room)| pods as u64 > *room)
    }

    /// An error if the manifests ask for the change. A repair only waits, since no object is at fault.
    fn object(&self, error: Diagnostic, culprits: &[&PathChange], objections: &mut Objections) {
        match culprits
            .iter()
            .find(|change| change.cause == Cause::Desired)
        {
            Some(change) => {
                objections
                    .findings
                    .push(match self.layout.wanted.get(&change.step.path) {
                        Some(wanted) => wanted.origin.blame(error),
                        None => error.object(&change.claim.object),
                    })
            }
            None => objections.waits.push(error),
        }
    }

    /// The changes that `is_suspect` picks, or all if it picks none.
    fn changes_among(&self, is_suspect: impl Fn(&PathChange) -> bool) -> Vec<&PathChange> {
        let any = self.changes.iter().any(&is_suspect);
        self.changes
            .iter()
            .filter(|change| !any || is_suspect(change))
            .collect()
    }

    fn view_after(&self) -> View<'_> {
        View {
            tree: self.layout.tree(),
            kubelet: &self.kubelet,
        }
    }

    /// Whether a restart of the `restarted` units reaches `name`.
    fn restarts(&self, restarted: &BTreeSet<String>, name: &str) -> bool {
        !restarted.is_empty()
            && !unit::restarted_by(self.layout.tree(), name).is_disjoint(restarted)
    }

    fn hazards(&self, restarted: &BTreeSet<String>) -> Vec<Hazard> {
        let before = View {
            tree: self.before(),
            kubelet: self.context.kubelet,
        };
        runtime::hazards(before, self.view_after(), &|name| {
            self.restarts(restarted, name)
        })
    }

    /// The static pods that the change ends and starts, named as on the Node `node`.
    fn replacement(&self, node: &str) -> Replacement {
        let before = static_pods(self.before(), self.context.kubelet);
        let after = static_pods(self.layout.tree(), &self.kubelet);
        let only_in = |one: &[StaticPod], other: &[StaticPod]| {
            let differing = one
                .iter()
                .filter(|pod| !other.iter().any(|it| it.is_same_pod(pod)));
            differing.map(|pod| pod.for_admission(node)).collect()
        };
        Replacement {
            old: only_in(&before, &after),
            new: only_in(&after, &before),
        }
    }

    fn static_pods_now(&self, node: &str) -> Vec<Pod> {
        let pods = static_pods(self.before(), self.context.kubelet);
        pods.iter().map(|pod| pod.for_admission(node)).collect()
    }

    /// The kubelet keeps one for each pod, named by its UID. `None` if they cannot be listed.
    fn pod_folders(&self) -> Option<BTreeSet<String>> {
        let folder = self.context.kubelet.root_dir().join("pods");
        Some(self.before().list(&folder).ok()?.unwrap_or_default())
    }

    /// A static pod's UID is a hash, and only those from the API server have dashes.
    fn has_pods_of_cluster(&self) -> bool {
        let folders = self.pod_folders();
        folders.is_none_or(|folders| folders.iter().any(|uid| uid.contains('-')))
    }
}

/// A mirror pod outlives its manifest for a while, and a static pod runs even if it is denied a mirror.
fn running<'a>(listed: &'a [Pod], manifests: &'a [Pod]) -> Vec<&'a Pod> {
    let is_in = |pods: &[Pod], pod: &Pod| pods.iter().any(|other| other.name == pod.name);
    let current = listed
        .iter()
        .filter(|pod| !pod.is_static || is_in(manifests, pod));
    let unlisted = manifests.iter().filter(|pod| !is_in(listed, pod));
    current
        .chain(unlisted)
        .filter(|pod| !pod.is_finished)
        .collect()
}

/// Whether a person has done all that a Drain would do.
fn is_drained(census: &Census, pods: &[&Pod]) -> bool {
    let node = census.facts.node.as_ref();
    node.is_some_and(|node| node.is_cordoned()) && pods.iter().all(|pod| pod.outlasts_drain)
}

fn named(pods: &[&Pod]) -> String {
    let names = text::list(pods.iter().map(|pod| &pod.name));
    format!("{}: {names}", text::count(pods.len(), "running pod"))
}

fn unknown_pods(change: &str, reason: &str) -> Diagnostic {
    Diagnostic::error(format!(
        "{change}, and which pods run here is not known: {reason}"
    ))
    .help("the change can go ahead once the API server lists this node's pods")
}
