//! The order among pools that one edit reaches.
//!
//! One node in all tries an edit, `master` goes last, and a halt stops every pool that has the edit still to make.
//! A pool that is paused or blocked keeps no other waiting.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use mcfgd_core::model::{MASTER, WORKER};

use super::{Memory, Phase, Rollout, Step, WaitsFor};
use crate::{
    node::{NodeInfo, Progress},
    outline::Edits,
};

pub struct PoolRollout<'a> {
    pub name: &'a str,
    pub rollout: Rollout<'a>,
    pub memory: Memory,
}

/// A pool with its next step, which is first worked out as if it were the only pool.
struct Entrant<'a> {
    pool: PoolRollout<'a>,
    step: Step<'a>,
    /// The edits that some node of the pool has still to make.
    pending: Edits<'a>,
    /// Those of them that no pool has verified.
    untried: Edits<'a>,
}

/// Which pool gets to try an edit, from the first choice to the last.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    /// Its canary has been assigned the edit.
    IsTrying,
    /// Its canary is trying an earlier edit, and can take this one on top.
    HasCanary,
    /// The edit may be the fix, which should go to the node that failed.
    HasFailedNode,
    Worker,
    Custom,
    /// It waits for a maintenance window, which opens then.
    Later(Timestamp),
    /// It has no node that could be a canary.
    CannotTry,
    Master,
    /// Its canary is down, and may not answer for days.
    Dormant,
}

/// The next step of each pool, beside the rollout that gave it.
pub fn step_all<'a>(pools: Vec<PoolRollout<'a>>) -> BTreeMap<&'a str, (Rollout<'a>, Step<'a>)> {
    let mut entrants = Vec::from_iter(pools.into_iter().map(Entrant::new));
    if entrants.iter().any(|entrant| !entrant.untried.is_empty()) {
        let passed = Vec::from_iter(entrants.iter().flat_map(Entrant::passed));
        for entrant in &mut entrants {
            for edits in &passed {
                entrant.untried.remove(edits);
            }
        }
    }
    entrants.sort_by_key(|entrant| (entrant.precedence(), entrant.pool.name));

    let obstacles = Vec::from_iter(entrants.iter().flat_map(Entrant::obstacles));
    let mut settled: Vec<Entrant> = Vec::new();
    for mut entrant in entrants {
        if let Some(waits_for) = entrant
            .obstacle_among(&obstacles)
            .or_else(|| entrant.trial_among(&settled))
        {
            entrant.wait(waits_for);
        }
        settled.push(entrant);
    }
    put_master_last(&mut settled);
    settled
        .into_iter()
        .map(|entrant| (entrant.pool.name, (entrant.pool.rollout, entrant.step)))
        .collect()
}

fn put_master_last(entrants: &mut [Entrant]) {
    let Some(at) = entrants
        .iter()
        .position(|entrant| entrant.pool.name == MASTER)
    else {
        return;
    };
    let master = &entrants[at];
    if master.pool.rollout.waits_for.is_some() {
        return;
    }
    let ahead = entrants.iter().find(|other| {
        other.pool.name != MASTER && other.is_advancing() && other.pending.overlap(&master.pending)
    });
    if let Some(pool) = ahead.map(|ahead| ahead.pool.name) {
        entrants[at].wait(WaitsFor::Rollout { pool });
    }
}

/// A failure, a lack of canaries, or a node that is still trying an earlier rendering. Other pools must not make the
/// same edits.
struct Obstacle<'a> {
    pool: &'a str,
    /// `None` for a lack of canaries.
    node: Option<String>,
    has_failed: bool,
    edits: Edits<'a>,
    newer: Newer,
}

/// Whether an obstacle's pool has a newer rendering, which may be the fix.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Newer {
    None,
    /// The node is about to get it.
    Due,
    Paused,
}

impl<'a> Entrant<'a> {
    fn new(pool: PoolRollout<'a>) -> Self {
        let step = pool.rollout.step(pool.memory.clone());
        let rollout = &pool.rollout;
        let behind = rollout.nodes().filter(|node| !node.has(&rollout.target));
        let starting_points = BTreeSet::from_iter(behind.map(NodeInfo::current));
        let mut pending = Edits::default();
        for from in starting_points {
            pending.add(rollout.edits(from, Some(&rollout.target)));
        }
        let mut untried = Edits::default();
        if !rollout.is_verified(&step.memory) && !rollout.nodes.is_empty() {
            // Until the trial ends these count too, even if the canary is the only node and has them.
            let from = step.memory.verified_name();
            pending.add(rollout.edits(from, Some(&rollout.target)));
            untried = pending.clone();
        }
        Self {
            pool,
            step,
            pending,
            untried,
        }
    }

    fn wait(&mut self, waits_for: WaitsFor<'a>) {
        self.pool.rollout.waits_for = Some(waits_for);
        self.step = self.pool.rollout.step(self.pool.memory.clone());
    }

    /// What the pool's verified rendering shows to work: all that it holds, and what it removed.
    fn passed(&self) -> Vec<Edits<'a>> {
        let Some(verified) = &self.step.memory.verified else {
            return Vec::new();
        };
        let verified = verified.rendering.as_str();
        let previous = self
            .pool
            .rollout
            .history
            .iter()
            .copied()
            .find(|name| *name != verified);
        [None, previous]
            .map(|from| self.pool.rollout.edits(from, Some(verified)))
            .into()
    }

    fn obstacles(&self) -> Vec<Obstacle<'a>> {
        let (rollout, memory) = (&self.pool.rollout, &self.step.memory);
        let is_obstacle = |node: &&NodeInfo| {
            node.progress() == Progress::Failed || rollout.tries_earlier(node, memory)
        };
        let mut nodes = Vec::from_iter(rollout.nodes().filter(is_obstacle));
        nodes.dedup_by_key(|node| (node.progress(), node.current(), node.desired.as_deref()));
        let obstacle = |node: &'a NodeInfo| Obstacle {
            pool: self.pool.name,
            node: Some(node.name.clone()),
            has_failed: node.progress() == Progress::Failed,
            edits: rollout.edits(node.current(), node.desired.as_deref()),
            newer: if node.wants(&rollout.target) {
                Newer::None
            } else if rollout.stands_still(memory) {
                Newer::Paused
            } else {
                Newer::Due
            },
        };
        nodes
            .into_iter()
            .map(obstacle)
            .chain(self.remembered_obstacle())
            .collect()
    }

    /// What stands in the way even though its nodes may be gone.
    fn remembered_obstacle(&self) -> Option<Obstacle<'a>> {
        let (rollout, memory) = (&self.pool.rollout, &self.step.memory);
        let failure = memory.failure(&rollout.target);
        let from = failure
            .and_then(|failure| failure.from.as_deref())
            .or(memory.verified_name());
        (failure.is_some() || rollout.is_out_of_canaries(memory)).then(|| Obstacle {
            pool: self.pool.name,
            node: failure.map(|failure| failure.node.clone()),
            has_failed: failure.is_some(),
            edits: rollout.edits(from, Some(&rollout.target)),
            newer: Newer::None,
        })
    }

    fn obstacle_among(&self, obstacles: &[Obstacle<'a>]) -> Option<WaitsFor<'a>> {
        let is_ours = |obstacle: &Obstacle| obstacle.pool == self.pool.name;
        // Two pools that both have an obstacle must not wait for each other. A failure has the better claim.
        let has_its_like = |theirs: &Obstacle| {
            let mut ours = obstacles.iter().filter(|obstacle| is_ours(obstacle));
            ours.any(|ours| ours.has_failed || !theirs.has_failed)
        };
        let is_in_the_way = |obstacle: &&Obstacle| match obstacle.newer {
            _ if is_ours(obstacle) => false,
            Newer::None => obstacle.edits.overlap(&self.pending),
            Newer::Due if has_its_like(obstacle) => false,
            Newer::Due | Newer::Paused => obstacle.edits.have_one_in_common(&self.pending),
        };
        let obstacle = obstacles.iter().find(is_in_the_way)?;
        let pool = obstacle.pool;
        Some(match obstacle.node.clone() {
            None => WaitsFor::Retry { pool },
            Some(node) if obstacle.has_failed && obstacle.newer != Newer::Due => {
                WaitsFor::Halt { pool, node }
            }
            Some(node) => WaitsFor::Trial { pool, node },
        })
    }

    fn trial_among(&self, ahead: &[Self]) -> Option<WaitsFor<'a>> {
        ahead.iter().find_map(|other| {
            let node = &other.active_canary()?.name;
            let pool = other.pool.name;
            other
                .untried
                .overlap(&self.untried)
                .then(|| WaitsFor::Trial {
                    pool,
                    node: node.clone(),
                })
        })
    }

    /// A canary that is Ready and overdue is stuck, as in a blocked drain, so its pool counts as blocked. One that is
    /// not Ready, or that has undone the edit, may have been broken by it, so it keeps the other pools waiting.
    fn active_canary(&self) -> Option<&'a NodeInfo> {
        let rollout = &self.pool.rollout;
        let canary = rollout.canary(&self.step.memory)?;
        let is_stuck = canary.wants(&rollout.target)
            && canary.ready
            && !canary.is_degraded()
            && rollout.is_overdue(canary);
        let is_paused = rollout.paused && canary.waiting().is_some();
        (!is_stuck && !is_paused && !rollout.has_dormant_canary(&self.step.memory))
            .then_some(canary)
    }

    /// Whether the pool is on its way, so that `master` should wait for it.
    fn is_advancing(&self) -> bool {
        let rollout = &self.pool.rollout;
        match &self.step.phase {
            Phase::Waiting(WaitsFor::Trial { pool, .. }) => *pool != MASTER,
            Phase::Rolling => {
                self.step.assignments.iter().any(|given| given.node.ready)
                    || rollout.nodes().any(|node| rollout.is_active(node))
            }
            Phase::OutsideWindow(closed) => closed.opens.is_some(),
            Phase::Canary | Phase::Soaking { .. } => self.active_canary().is_some(),
            _ => false,
        }
    }

    fn precedence(&self) -> Precedence {
        let canary = self.active_canary();
        let has_failed = |node: &NodeInfo| node.progress() == Progress::Failed;
        let rollout = &self.pool.rollout;
        let of_pool = rollout.closed.as_ref();
        let closed = canary.and_then(NodeInfo::awaited_window).or(of_pool);
        if canary.is_some_and(|node| node.wants(&rollout.target) && node.waiting().is_none()) {
            Precedence::IsTrying
        } else if canary.is_some() && self.pool.memory.trial.is_some() && closed.is_none() {
            Precedence::HasCanary
        } else if rollout.has_dormant_canary(&self.step.memory) {
            Precedence::Dormant
        } else if self.pool.name == MASTER {
            Precedence::Master
        } else if canary.is_none() {
            Precedence::CannotTry
        } else if let Some(closed) = closed {
            Precedence::Later(closed.opens.unwrap_or(Timestamp::MAX))
        } else if self.pool.rollout.nodes().any(has_failed) {
            Precedence::HasFailedNode
        } else if self.pool.name == WORKER {
            Precedence::Worker
        } else {
            Precedence::Custom
        }
    }
}

impl<'a> Rollout<'a> {
    fn edits(&self, from: Option<&str>, to: Option<&str>) -> Edits<'a> {
        Edits::between(self.outline(from), self.outline(to))
    }
}
