//! What must hold of every write. It is judged by what the nodes did, and not by what the controller remembers.

use std::collections::{BTreeMap, BTreeSet};

use mcfgd_core::model::Premise;

use super::{
    machine::Machine,
    renderings::{BAD, UNLOADED, model, rendering},
    world::{Pool, World},
};
use crate::{controller::node_edit::NodeEdit, node::Progress};

#[derive(Default)]
pub struct Witness {
    /// The renderings that some node has shown to work.
    pub proven: BTreeSet<&'static str>,
    /// Those whose failure the controller has been told of.
    failed: BTreeSet<&'static str>,
    /// The nodes that were assigned something since a person last stepped in.
    assigned: BTreeSet<String>,
    /// For each unproven rendering, those of them that have begun on it.
    canaries: BTreeMap<&'static str, BTreeSet<String>>,
}

impl Witness {
    pub fn forget_canaries(&mut self) {
        self.assigned.clear();
        self.canaries.clear();
    }

    pub fn forget_failures(&mut self) {
        self.failed.clear();
        self.forget_canaries();
    }

    pub fn sees(&mut self, machine: &Machine) {
        if let Some(current) = machine
            .current
            .filter(|current| current.files & UNLOADED == 0)
            && machine.node.is_verified()
        {
            self.proven.insert(&current.name);
        }
        if let Some(change) = machine
            .applying
            .filter(|_| self.assigned.contains(&machine.node.name))
        {
            self.canaries
                .entry(&change.name)
                .or_default()
                .insert(machine.node.name.clone());
        }
    }

    pub fn controller_has_seen(&mut self, pool: &Pool, at: usize, machines: &[Machine]) {
        let has_retry_to_do =
            pool.requests.retry.as_ref().map(ToString::to_string) != pool.status.observed_retry;
        let nodes = machines
            .iter()
            .filter(|machine| machine.pool == at)
            .map(|machine| &machine.node);
        let failed = nodes.filter(|node| node.progress() == Progress::Failed && !has_retry_to_do);
        let renderings = failed.filter_map(|node| node.desired.as_deref()).map(model);
        self.failed.extend(
            renderings
                .filter(|it| it.files & BAD != 0)
                .map(|it| it.name.as_str()),
        );
    }

    pub fn note_edit(&mut self, node: &str, edit: &NodeEdit) {
        if edit.assign.is_some() {
            self.assigned.insert(node.to_owned());
        }
    }

    pub fn check(&self, world: &World, machine: &Machine, edit: &NodeEdit) {
        let node = &machine.node;
        let Some(given) = edit
            .assign
            .iter()
            .flatten()
            .find(|given| node.current() != Some(given))
        else {
            return;
        };
        let promise = |holds: bool, what: &str| {
            assert!(
                holds,
                "seed {}: {} gets {given}, but {what}",
                world.seed, node.name
            )
        };
        let pool = &world.pools[machine.pool];
        let others = || {
            let others = world
                .machines
                .iter()
                .filter(|other| other.pool == machine.pool && other.node.name != node.name);
            others.map(|other| &other.node)
        };
        if !self.proven.contains(given.as_str()) {
            promise(
                !others().any(|other| other.wants(given) && other.is_changing()),
                "another node is trying that",
            );
            promise(!self.failed.contains(given.as_str()), "that has failed");
            let earlier = self.canaries.get(given.as_str()).into_iter().flatten();
            promise(
                earlier.filter(|name| **name != node.name).count() < 3,
                "three canaries have tried that",
            );
            promise(
                edit.proven.as_ref().unwrap_or(&node.proven).is_none(),
                "is told that it is proven",
            );
            promise(
                edit.protect.unwrap_or(node.protection.is_on),
                "may be scaled away",
            );
        }
        if node.is_available() && node.current().is_some() {
            let limit = if node.control_plane {
                1
            } else {
                pool.spec.max_unavailable.of(0)
            };
            let unavailable =
                others().filter(|other| !other.is_available() && other.current().is_some());
            promise(unavailable.count() < limit, "maxUnavailable is used up");
        }
        if node.control_plane && node.progress() != Progress::Busy {
            promise(
                !others().any(|other| other.ready && other.is_changing()),
                "another control-plane node is at work",
            );
        }
        let is_mistaken = machine.current.is_some() && node.report.is_none();
        let dropped = machine
            .current
            .map_or(0, |current| current.files & !model(given).files);
        let is_guarded = edit.premise.unwrap_or(node.premise) == Some(Premise::RunsNothing);
        promise(!is_mistaken || is_guarded, "is taken for a new node");
        promise(
            dropped & world.missing == 0 || is_guarded,
            "would lose a file whose object is only missing",
        );
    }
}

pub fn all_have_their_objects(world: &World) {
    for machine in &world.machines {
        let wanted = rendering(world.pools[machine.pool].name, world.objects);
        let node = &machine.node;
        assert!(
            node.has(&wanted.name) && !node.protection.is_on,
            "seed {}: {node:?}",
            world.seed
        );
    }
}
