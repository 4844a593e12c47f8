//! The API server, the objects and the people, and the controller's passes over them.

use std::{collections::BTreeSet, time::Duration};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use mcfgd_core::manifest;

use super::{
    machine::Machine,
    promises::Witness,
    renderings::{Files, POOLS, SPECS, rendering},
};
use crate::{
    controller::{decision::decide, pool_status::PoolFacts},
    crd::{HistoryEntry, PoolConfiguration, PoolStatus},
    membership::Census,
    node::NodeInfo,
    outline::Outlines,
    requests::{Requests, Retry, Rollback},
};

pub struct Pool {
    pub name: &'static str,
    pub spec: manifest::Pool,
    pub requests: Requests,
    pub status: PoolStatus,
}

pub struct World {
    pub seed: u64,
    is_traced: bool,
    pub now: Timestamp,
    pub objects: Files,
    pub earlier_objects: Files,
    /// The objects that were lost, and that no one has applied again or given up.
    pub missing: Files,
    pub pools: Vec<Pool>,
    pub machines: Vec<Machine>,
    stored: Outlines<'static>,
    witness: Witness,
    /// When the controller next makes a pass even if nothing happens.
    wake: Option<Timestamp>,
    nodes_made: usize,
}

impl World {
    /// The pools are complete on their first file, or else have never had a node.
    pub fn new(seed: u64, is_traced: bool, random: &mut Rng) -> Self {
        let mut world = Self {
            seed,
            is_traced,
            now: Timestamp::from_second(10_000).unwrap(),
            objects: 1,
            earlier_objects: 0,
            missing: 0,
            pools: Vec::new(),
            machines: Vec::new(),
            stored: Outlines::new(),
            witness: Witness::default(),
            wake: None,
            nodes_made: 0,
        };
        let names: &[_] = match random.u8(..8) {
            0 => &POOLS[..2],
            1 => &["worker", "master"],
            _ => &POOLS[..1],
        };
        for name in names {
            world.add_pool(name, random.usize(..6 / names.len()), random);
        }
        world
    }

    fn add_pool(&mut self, name: &'static str, nodes: usize, random: &mut Rng) {
        let first = rendering(name, self.objects);
        let mut status = PoolStatus::default();
        if nodes > 0 {
            self.stored.insert(&first.name, &first.outline);
            status.configuration = Some(PoolConfiguration {
                verified_at: Some(self.now),
                ..first.configuration.clone()
            });
            status.history = vec![HistoryEntry {
                name: first.name.clone(),
                verified_at: self.now,
                paths: Vec::new(),
                path_count: 0,
            }];
        }
        let spec = manifest::Pool {
            soak_time: Duration::from_secs(if random.u8(..4) == 0 { 20 } else { 0 }),
            ..SPECS[random.usize(..SPECS.len())].clone()
        };
        self.pools.push(Pool {
            name,
            spec,
            requests: Requests::default(),
            status,
        });
        for _ in 0..nodes {
            self.add_node(self.pools.len() - 1, random);
            let machine = self.machines.last_mut().unwrap();
            (machine.current, machine.node.desired) = (Some(first), Some(first.name.clone()));
            machine.act();
            self.witness.proven.insert(&first.name);
        }
    }

    pub fn note(&self, what: impl FnOnce() -> String) {
        if self.is_traced {
            println!("{} {}", self.now.as_second(), what());
        }
    }

    pub fn add_node(&mut self, pool: usize, random: &mut Rng) {
        self.nodes_made += 1;
        let node = NodeInfo {
            name: format!("n{}", self.nodes_made),
            uid: self.nodes_made.to_string(),
            created: self.now,
            control_plane: self.pools[pool].name == "master",
            zone: random.choice(["", "", "x"]).unwrap().to_owned(),
            ready: true,
            ..NodeInfo::default()
        };
        self.note(|| format!("{} joins {}", node.name, self.pools[pool].name));
        let mut machine = Machine::new(pool, node, None);
        machine.is_blind = random.u8(..8) == 0;
        self.machines.push(machine);
    }

    pub fn canary(&self, pool: usize) -> Option<usize> {
        let trial = self.pools[pool].status.canary.as_ref()?;
        self.machines
            .iter()
            .position(|machine| machine.node.name == trial.node)
    }

    pub fn edit(&mut self, objects: Files) {
        self.note(|| format!("the objects become {objects}"));
        self.earlier_objects = std::mem::replace(&mut self.objects, objects);
        self.missing &= !objects;
        self.witness.forget_canaries();
    }

    /// The CRDs are deleted and applied again.
    pub fn lose_objects(&mut self) {
        self.note(|| "everything is lost".to_owned());
        let lost = self.objects;
        self.edit(0);
        self.missing |= lost;
        self.stored.clear();
        for pool in &mut self.pools {
            (pool.status, pool.requests) = Default::default();
        }
        self.witness.forget_failures();
    }

    pub fn restore(&mut self, files: Files) {
        self.edit(self.objects | (self.missing & files));
    }

    pub fn roll_back(&mut self, pool: usize) {
        let Pool {
            status, requests, ..
        } = &mut self.pools[pool];
        let Some(from) = status
            .desired_configuration
            .as_ref()
            .filter(|_| requests.rollback.is_none())
        else {
            return;
        };
        let to = status.history.iter().find(|entry| entry.name != from.name);
        requests.rollback = to.map(|to| Rollback {
            to: to.name.clone(),
            from: from.name.clone(),
        });
        self.witness.forget_canaries();
        self.note(|| format!("rollback: {:?}", self.pools[pool].requests));
    }

    pub fn retry(&mut self, pool: usize) {
        self.wait(1);
        self.note(|| format!("retry {}", self.pools[pool].name));
        self.pools[pool].requests.retry = Some(Retry::new(self.now, None));
        self.witness.forget_failures();
    }

    pub fn release(&mut self, pool: usize) {
        self.note(|| format!("release {}", self.pools[pool].name));
        let Pool {
            status, requests, ..
        } = &mut self.pools[pool];
        if requests.rollback.take().is_none() && !status.unrecorded.is_empty() {
            requests.released.extend(status.unrecorded.clone());
            self.missing = 0;
        }
        self.witness.forget_canaries();
    }

    pub fn wait(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
    }

    pub fn heal(&mut self) {
        self.note(|| "the nodes are healed".to_owned());
        for machine in &mut self.machines {
            (machine.node.ready, machine.node.cordon) = (true, None);
            (machine.is_blind, machine.has_outage) = (false, false);
        }
        self.settle();
    }

    /// The controller makes a pass, or is killed in the middle of one, and some nodes go on with their work.
    pub fn tick(&mut self, random: &mut Rng) {
        self.wait(random.i64(1..20));
        self.pass(if random.u8(..6) == 0 {
            random.usize(..3)
        } else {
            usize::MAX
        });
        for _ in 0..2 {
            for machine in self.machines.iter_mut().filter(|_| random.u8(..4) > 0) {
                machine.act();
                self.witness.sees(machine);
            }
        }
    }

    /// Until nothing happens any more, however long one waits.
    pub fn settle(&mut self) {
        for _ in 0..100 {
            let mut is_moving = false;
            for machine in &mut self.machines {
                while machine.act() {
                    self.witness.sees(machine);
                    is_moving = true;
                }
            }
            self.wait(1);
            if !(self.pass(usize::MAX) || is_moving) {
                let Some(wake) = self.wake else { return };
                self.now = wake;
            }
        }
        panic!("seed {}: the cluster never comes to rest", self.seed);
    }

    /// The controller lives for `writes` writes. It keeps nothing but what it has written, so the next pass is that of
    /// its successor. Returns whether the pass changed what another would decide.
    fn pass(&mut self, mut writes: usize) -> bool {
        let targets = Vec::from_iter(
            self.pools
                .iter()
                .map(|pool| rendering(pool.name, self.objects)),
        );
        for (pool, target) in self.pools.iter_mut().zip(&targets) {
            self.stored.insert(&target.name, &target.outline);
            let is_on_a_node = |name: &str| {
                self.machines
                    .iter()
                    .any(|machine| machine.node.current() == Some(name))
            };
            pool.requests =
                pool.requests
                    .remaining(Some(&target.outline), &self.stored, is_on_a_node);
        }
        let members = |at| {
            self.machines
                .iter()
                .filter(move |machine| machine.pool == at)
                .map(|machine| &machine.node)
        };
        let members = Vec::from_iter((0..self.pools.len()).map(|at| Vec::from_iter(members(at))));
        let recorded =
            BTreeSet::from_iter(self.pools.iter().flat_map(|pool| pool.status.renderings()));
        let census = Census::default();
        let facts = self
            .pools
            .iter()
            .zip(&targets)
            .zip(&members)
            .map(|((pool, target), nodes)| PoolFacts {
                name: pool.name,
                spec: &pool.spec,
                has_errors: false,
                generation: 1,
                requests: &pool.requests,
                before: &pool.status,
                inputs_digest: "",
                secrets_digest: None,
                rendered: Ok(&target.configuration),
                origins: &target.origins,
                nodes,
                recorded: &recorded,
                outlines: &self.stored,
                census: &census,
                now: self.now,
            });
        let facts = Vec::from_iter(facts);
        let decisions = decide(&facts);
        self.wake = decisions.iter().filter_map(|decision| decision.wake).min();
        let decisions = Vec::from_iter(decisions.into_iter().map(|decision| {
            let edits = decision
                .edits
                .into_iter()
                .map(|(node, edit)| (node.name.clone(), edit));
            (decision.outcome.next.status, Vec::from_iter(edits))
        }));

        let mut may_write = || writes.checked_sub(1).map(|left| writes = left).is_some();
        let mut has_changed = false;
        for (at, (status, edits)) in decisions.into_iter().enumerate() {
            if !may_write() {
                break;
            }
            has_changed |= status != self.pools[at].status || !edits.is_empty();
            self.note(|| {
                format!(
                    "{}: {:?} {:?}",
                    self.pools[at].name, status.conditions[1].message, status.canary
                )
            });
            self.pools[at].status = status;
            self.witness
                .controller_has_seen(&self.pools[at], at, &self.machines);
            for (name, edit) in edits.into_iter().take_while(|_| may_write()) {
                self.note(|| format!("  {name}: {edit:?}"));
                let index = self
                    .machines
                    .iter()
                    .position(|machine| machine.node.name == name)
                    .unwrap();
                self.witness.check(self, &self.machines[index], &edit);
                self.witness.note_edit(&name, &edit);
                self.machines[index].take(edit, self.now);
            }
        }
        has_changed
    }
}
