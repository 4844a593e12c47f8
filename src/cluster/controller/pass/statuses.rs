//! What a pass decides for each pool, and writes to the statuses and the Nodes.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use mcfgd_core::manifest::{CLUSTER, ObjectKind};
use tokio::time::Instant;

use super::{Controller, Writes};
use crate::{
    controller::{
        access,
        conditions::Cause,
        decision::{Decision, decide},
        node_edit::{self, NodeEdit},
        object_status::{ClusterFacts, ObjectFacts, PoolState},
        pool_status::{self, PoolFacts, differ_only_in_counts},
        target::{Origins, Target},
    },
    crd::{PoolStatus, Reason},
    membership::Census,
    node::NodeInfo,
    object::Key,
};

/// How many Nodes are patched at once.
const PARALLEL: usize = 16;
/// A pool's counts are written at most this often.
const COUNT_INTERVAL: Duration = Duration::from_secs(1);

impl Controller {
    /// Takes `Updated` from each pool that an edit reaches, without waiting for the edit to be rendered.
    pub(super) async fn write_pending(&self, writes: &mut Writes) {
        for pool in self.view.pools().into_keys() {
            let key = Key::pool(pool);
            let Some(stored) = self.view.stored.get(&key) else {
                continue;
            };
            let before: PoolStatus = stored.status();
            // A stored status may lack the digest, and that is no edit.
            let observed = &before.observed_inputs;
            let is_edited = *observed != self.view.inputs_digest(pool)
                || before.observed_secrets != self.view.secrets_digest(pool);
            if !observed.is_empty() && is_edited {
                let status = pool_status::pending(&before, Timestamp::now());
                writes.record(self.writer.status(&key, stored, &status, &[]).await);
            }
        }
    }

    pub(super) async fn write_statuses(&self, writes: &mut Writes) {
        let view = &self.view;
        let census = Census::new(&view.nodes, &view.pools());
        let outlines = self.usable_outlines();
        let pools = view
            .inputs
            .iter()
            .filter_map(|(key, input)| Some((input, input.pool()?, view.stored.get(key)?)));
        let pools = Vec::from_iter(
            pools.map(|(input, pool, stored)| (input, pool, stored, stored.status::<PoolStatus>())),
        );
        let recorded =
            BTreeSet::from_iter(pools.iter().flat_map(|(.., before)| before.renderings()));
        let no_origins = Origins::default();
        let now = Timestamp::now();
        let facts = Vec::from_iter(pools.iter().filter_map(
            |(input, (name, spec), stored, before)| {
                let target = self.targets.get(*name)?.as_ref();
                let (inputs_digest, secrets_digest) = self.digests.get(*name)?;
                let ungranted = self.ungranted.get(*name);
                Some(PoolFacts {
                    name,
                    spec,
                    has_errors: input.found.has_errors(),
                    generation: stored.generation,
                    requests: &stored.requests,
                    before,
                    inputs_digest,
                    secrets_digest: secrets_digest.as_deref(),
                    rendered: target
                        .and_then(Target::stored)
                        .and_then(|stored| ungranted.map_or(Ok(stored), Err)),
                    origins: target.map_or(&no_origins, |target| &target.origins),
                    nodes: census.nodes_of(name),
                    recorded: &recorded,
                    outlines: &outlines,
                    census: &census,
                    now,
                })
            },
        ));
        let decisions = decide(&facts);
        // With no `await` in between, so that no scrape finds a pool missing.
        self.metrics.forget_pools();
        for (pool, decision) in facts.iter().zip(&decisions) {
            self.metrics
                .show_pool(pool.name, &decision.outcome.next.status);
        }
        let mut states = BTreeMap::new();
        for (pool, decision) in facts.iter().zip(decisions) {
            self.write_pool(pool, &decision, writes).await;
            let state = PoolState {
                readiness: decision.outcome.readiness,
                without_effect: decision.outcome.without_effect,
                has_rollback: pool.requests.rollback.is_some(),
            };
            states.insert(pool.name, state);
        }
        let leftovers = census
            .outsiders
            .iter()
            .filter_map(|outsider| node_edit::leftover(outsider.node));
        let leftovers = Vec::from_iter(leftovers);
        self.edit_nodes(&leftovers, &BTreeSet::new(), writes).await;
        self.write_objects(&census, &states, writes).await;
    }

    async fn write_pool(&self, pool: &PoolFacts<'_>, decision: &Decision<'_>, writes: &mut Writes) {
        let readable = self.grant_access(pool, decision, writes).await;
        let next = &decision.outcome.next;
        let key = Key::pool(pool.name);
        let counts_due = self
            .status_written
            .get(pool.name)
            .map(|at| *at + COUNT_INTERVAL);
        if next.status != *pool.before {
            if let Some(due) = counts_due
                && due > Instant::now()
                && differ_only_in_counts(&next.status, pool.before)
            {
                writes.wake_by(due);
            } else if let Some(stored) = self.view.stored.get(&key) {
                let answer = self
                    .writer
                    .status(&key, stored, &next.status, &next.events)
                    .await;
                let is_stored = answer.is_ok();
                writes.record(answer);
                if !is_stored {
                    return;
                }
                writes.pools.push(pool.name.to_owned());
            }
        }
        let wait = decision
            .wake
            .map(|at| at.duration_since(pool.now).unsigned_abs());
        if let Some(at) = wait.and_then(|wait| Instant::now().checked_add(wait)) {
            writes.wake_by(at);
        }
        self.edit_nodes(&decision.edits, &readable, writes).await;
    }

    /// Returns the renderings that the pool's nodes can now read.
    async fn grant_access<'a>(
        &self,
        pool: &PoolFacts<'a>,
        decision: &'a Decision<'_>,
        writes: &mut Writes,
    ) -> BTreeSet<&'a str> {
        let (namespace, answers) = (&self.view.namespace, &mut writes.answers);
        let renderings = access::renderings(pool, &decision.edits, namespace);
        let Err(error) = access::grant(pool, &renderings, namespace, &self.writer, answers).await
        else {
            return renderings;
        };
        if !error.is_conflict() {
            let cause = Cause::new(Reason::NotStored, error.to_string());
            writes.ungranted.insert(pool.name.to_owned(), cause);
        }
        writes.errors.push(error);
        BTreeSet::new()
    }

    /// A node is assigned only what it can read.
    async fn edit_nodes(
        &self,
        edits: &[(&NodeInfo, NodeEdit)],
        readable: &BTreeSet<&str>,
        writes: &mut Writes,
    ) {
        let edits = edits.iter().filter(|(_, edit)| {
            let mut assigned = edit.assign.iter().flatten();
            assigned.all(|name| readable.contains(name.as_str()))
        });
        let patches = edits.map(|(node, edit)| {
            self.writer
                .edit_node(node, self.view.node_versions.get(&node.name), edit)
        });
        let mut patches = stream::iter(patches).buffer_unordered(PARALLEL);
        while let Some(answer) = patches.next().await {
            writes.record(answer);
        }
    }

    async fn write_objects(
        &self,
        census: &Census<'_>,
        pools: &BTreeMap<&str, PoolState>,
        writes: &mut Writes,
    ) {
        let cluster = ClusterFacts {
            rules: &self.rules,
            policies: self.catalog.policies.as_ref(),
            census,
        };
        for (key, findings) in &self.catalog.findings {
            let Some(stored) = self.view.stored.get(key) else {
                continue;
            };
            let object = ObjectFacts {
                name: &key.name,
                generation: stored.generation,
                findings,
                pools,
                now: Timestamp::now(),
            };
            writes.record(match key.kind {
                ObjectKind::MachineConfig => {
                    let next = object.config(&stored.status());
                    self.writer
                        .status(key, stored, &next.status, &next.events)
                        .await
                }
                ObjectKind::MachineConfiguration => {
                    let cluster = (key.name == CLUSTER).then_some(&cluster);
                    let next = object.configuration(&stored.status(), cluster);
                    self.writer
                        .status(key, stored, &next.status, &next.events)
                        .await
                }
                ObjectKind::MachineConfigPool | ObjectKind::Secret => continue,
            });
        }
    }
}
