//! One pass: bring rendered objects, statuses and assignments in line with the view.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    conditions::Cause,
    object_status::{ClusterFacts, ObjectFacts},
    pool_status::{PoolFacts, differ_only_in_counts},
    rollout::{Step, step_all},
    target::Target,
    writer::Writer,
};
use crate::{
    api::{ApiError, Client},
    cluster::{
        backoff::Backoff,
        catalog::Catalog,
        crd::PoolStatus,
        defaults,
        membership::Census,
        object::Key,
        view::{Effect, Update, View},
    },
    kubelet::Rules,
    manifest::{CLUSTER, ObjectKind},
};

/// How many Nodes are patched at once.
const PARALLEL: usize = 16;
/// A pool's counts are written at most this often.
const COUNT_INTERVAL: Duration = Duration::from_secs(1);

pub struct Controller {
    view: View,
    writer: Writer,
    catalog: Catalog,
    /// For each pool, its target or why it has none.
    targets: BTreeMap<String, Result<Target, Cause>>,
    /// False from an edit until the next `render`.
    is_rendered: bool,
    /// When each pool's status was last written.
    status_written: BTreeMap<String, Instant>,
    backoff: Backoff,
    /// When the last write that failed was due to be tried again.
    retry_at: Option<Instant>,
}

/// What follows a pass.
pub struct Next {
    /// What the controller's own writes call for.
    pub effect: Effect,
    /// When to make a pass even if nothing happens.
    pub wake: Option<Instant>,
}

/// The results of a pass's writes. The view is borrowed while a pass runs, so the answers wait here.
#[derive(Default)]
struct Writes {
    answers: Vec<Update>,
    errors: Vec<ApiError>,
    /// The pools whose status was written.
    pools: Vec<String>,
    wake: Option<Instant>,
}

impl Writes {
    fn record(&mut self, result: Result<impl Into<Option<Update>>, ApiError>) {
        match result {
            Ok(answer) => self.answers.extend(answer.into()),
            Err(error) => self.errors.push(error),
        }
    }

    fn wake_by(&mut self, at: Instant) {
        self.wake = Some(self.wake.map_or(at, |wake| wake.min(at)));
    }
}

impl Controller {
    pub fn new(client: Client, view: View) -> Self {
        Self {
            view,
            writer: Writer { client },
            catalog: Catalog::default(),
            targets: BTreeMap::new(),
            is_rendered: false,
            status_written: BTreeMap::new(),
            backoff: Backoff::default(),
            retry_at: None,
        }
    }

    pub fn node_count(&self) -> usize {
        self.view.nodes.len()
    }

    pub fn apply(&mut self, update: Update) -> Effect {
        let effect = self.view.apply(update);
        if effect >= Effect::Render {
            self.is_rendered = false;
        }
        effect
    }

    pub fn render(&mut self, rules: &Rules) {
        self.catalog = Catalog::new(&self.view.inputs, rules);
        self.targets = std::mem::take(&mut self.catalog.renderings)
            .into_iter()
            .map(|(pool, rendering)| (pool, Target::new(rendering)))
            .collect();
        self.is_rendered = true;
        self.status_written.clear();
    }

    pub async fn pass(&mut self) -> Next {
        let mut writes = Writes::default();
        self.create_defaults(&mut writes).await;
        self.create_renderings(&mut writes).await;
        // This pass must see the new renderings: under steady edits, it is the only one that assigns them.
        let effect = self.apply_answers(&mut writes);
        // An edit that is not rendered yet may withdraw a target, so until then no node is assigned anything.
        if self.is_rendered {
            self.write_statuses(&mut writes).await;
            // While a write is outstanding, the view does not know every rendering that is in use.
            if writes.answers.is_empty() && writes.errors.is_empty() {
                self.delete_unused_renderings(&mut writes).await;
            }
        }
        for pool in writes.pools.drain(..) {
            self.status_written.insert(pool, Instant::now());
        }
        self.retry_errors(&mut writes);
        Next {
            effect: effect.max(self.apply_answers(&mut writes)),
            wake: writes.wake,
        }
    }

    fn apply_answers(&mut self, writes: &mut Writes) -> Effect {
        let effects = writes.answers.drain(..).map(|answer| self.apply(answer));
        effects.max().unwrap_or(Effect::Nothing)
    }

    fn retry_errors(&mut self, writes: &mut Writes) {
        if writes.errors.is_empty() {
            return;
        }
        for error in &writes.errors {
            // A conflict only means that the view was behind. The watch is about to bring the change.
            if error.is_conflict() {
                tracing::debug!("{error}");
            } else {
                tracing::warn!("{error}");
            }
        }
        let now = Instant::now();
        let without_errors = now.saturating_duration_since(self.retry_at.unwrap_or(now));
        let retry_at = now + self.backoff.after(without_errors);
        self.retry_at = Some(retry_at);
        writes.wake_by(retry_at);
    }

    async fn create_defaults(&self, writes: &mut Writes) {
        for (key, document) in defaults::documents() {
            if !self.view.stored.contains_key(&key) {
                writes.record(self.writer.create(&key, &document).await);
            }
        }
    }

    async fn create_renderings(&mut self, writes: &mut Writes) {
        for target in self.targets.values_mut().flatten() {
            writes
                .answers
                .extend(target.store(&self.view, &self.writer).await);
            if let Some(rejection) = &target.rejection {
                writes.wake_by(rejection.resend_at);
            }
        }
    }

    async fn write_statuses(&self, writes: &mut Writes) {
        let census = Census::new(&self.view.nodes, &self.view.pools());
        let pools = self.pool_facts(&census);
        let rollouts = pools.iter().filter_map(PoolFacts::rollout).collect();
        let steps = step_all(rollouts, &self.view.outlines());
        for pool in &pools {
            self.write_pool(pool, steps.get(pool.name), writes).await;
        }
        self.write_objects(&census, writes).await;
    }

    fn pool_facts<'a>(&'a self, census: &'a Census) -> Vec<PoolFacts<'a>> {
        let now = Timestamp::now();
        let facts = self.view.inputs.iter().filter_map(|(key, input)| {
            let (name, spec) = input.pool()?;
            let stored = self.view.stored.get(key)?;
            Some(PoolFacts {
                name,
                spec,
                has_errors: input.found.has_errors(),
                stored,
                before: stored.status(),
                rendered: self.targets.get(name)?.as_ref().and_then(Target::stored),
                census,
                now,
            })
        });
        facts.collect()
    }

    async fn write_pool(&self, pool: &PoolFacts<'_>, step: Option<&Step<'_>>, writes: &mut Writes) {
        let next = pool.status(step);
        let counts_due = self
            .status_written
            .get(pool.name)
            .map(|at| *at + COUNT_INTERVAL);
        if next.status != pool.before {
            if let Some(due) = counts_due
                && due > Instant::now()
                && differ_only_in_counts(&next.status, &pool.before)
            {
                writes.wake_by(due);
            } else {
                let key = Key::pool(pool.name);
                let answer = self
                    .writer
                    .status(&key, pool.stored, &next.status, &next.events)
                    .await;
                let is_stored = answer.is_ok();
                writes.record(answer);
                // A controller that takes over must find in the status whatever the nodes have been told.
                if !is_stored {
                    return;
                }
                writes.pools.push(pool.name.to_owned());
            }
        }
        let Some(step) = step else { return };
        let wait = step
            .wake
            .map(|at| at.duration_since(pool.now).unsigned_abs());
        if let Some(at) = wait.and_then(|wait| Instant::now().checked_add(wait)) {
            writes.wake_by(at);
        }
        self.assign(step, writes).await;
    }

    async fn assign(&self, step: &Step<'_>, writes: &mut Writes) {
        let patches = step
            .assignments
            .iter()
            .filter(|given| self.view.has_rendering(&given.rendering))
            .map(|given| {
                let name = &given.node.name;
                self.writer
                    .assign(name, self.view.node_versions.get(name), &given.rendering)
            });
        let mut patches = stream::iter(patches).buffer_unordered(PARALLEL);
        while let Some(answer) = patches.next().await {
            writes.record(answer);
        }
    }

    async fn write_objects(&self, census: &Census<'_>, writes: &mut Writes) {
        let cluster = ClusterFacts {
            policies: self.catalog.policies.as_ref(),
            census,
        };
        for (key, findings) in &self.catalog.findings {
            let Some(stored) = self.view.stored.get(key) else {
                continue;
            };
            let object = ObjectFacts {
                generation: stored.generation,
                findings,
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
                ObjectKind::MachineConfigPool => continue,
            });
        }
    }

    /// Deletes the renderings that no pool and no node names.
    async fn delete_unused_renderings(&self, writes: &mut Writes) {
        let targets = self.targets.values().flatten();
        let mut in_pools =
            BTreeSet::from_iter(targets.map(|target| target.configuration.name.clone()));
        for (key, stored) in &self.view.stored {
            if key.kind == ObjectKind::MachineConfigPool {
                in_pools.extend(
                    stored
                        .status::<PoolStatus>()
                        .renderings()
                        .map(str::to_owned),
                );
            }
        }
        let is_on_a_node = |name| {
            let mut nodes = self.view.nodes.values();
            nodes.any(|node| node.wants(name) || node.current() == Some(name))
        };
        for (key, stored) in &self.view.stored {
            if stored.is_rendered && !in_pools.contains(&key.name) && !is_on_a_node(&key.name) {
                writes.record(self.writer.delete(key, stored).await);
            }
        }
    }
}
