//! One pass: bring rendered objects, statuses and assignments in line with the view.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    object_status,
    pool_status::{Fault, PoolPass},
    writer::Writer,
};
use crate::{
    api::{ApiError, Client},
    base::Diagnostics,
    cluster::{
        backoff::Backoff,
        catalog::Catalog,
        crd::{PoolConfiguration, PoolStatus},
        machine::CONTROL_PLANE,
        membership::Census,
        object::document,
        rendered,
        view::{Effect, Stored, Update, View},
    },
    kubelet::Rules,
    manifest::{CLUSTER, ObjectKind, Pool},
    model::{GROUP, MASTER, Rendering, WORKER},
};

/// Nodes being patched at once.
const PARALLEL: usize = 16;
/// A pool's counts are written at most this often.
const COUNT_INTERVAL: Duration = Duration::from_secs(1);
/// How long before a rendered object that the server refused is sent again.
const RESEND_AFTER: Duration = Duration::from_secs(10);

pub struct Controller {
    pub view: View,
    writer: Writer,
    catalog: Catalog,
    targets: BTreeMap<String, Result<Target, Fault>>,
    /// When each pool's status was last written.
    counted: BTreeMap<String, Instant>,
    backoff: Backoff,
    /// When the last write that failed was to be tried again.
    retry: Option<Instant>,
}

/// A pool's rendering, in the form that is sent.
struct Target {
    configuration: PoolConfiguration,
    document: Value,
    refused: Option<(Fault, Instant)>,
}

/// What a pass has done so far. The view is borrowed while it runs, so the answers wait here.
#[derive(Default)]
struct Done {
    answers: Vec<Update>,
    errors: Vec<ApiError>,
    wake: Option<Instant>,
}

impl Done {
    fn note(&mut self, result: Result<Option<Update>, ApiError>) -> bool {
        result
            .map(|answer| self.answers.extend(answer))
            .map_err(|error| self.errors.push(error))
            .is_ok()
    }

    fn wake_by(&mut self, at: Instant) {
        self.wake = Some(self.wake.map_or(at, |wake| wake.min(at)));
    }
}

impl Controller {
    pub fn new(client: Client, view: View) -> Self {
        Self {
            view,
            writer: Writer(client),
            catalog: Catalog::default(),
            targets: BTreeMap::new(),
            counted: BTreeMap::new(),
            backoff: Backoff::default(),
            retry: None,
        }
    }

    pub fn render(&mut self, rules: &Rules) {
        self.catalog = Catalog::new(&self.view.inputs, rules);
        let renderings = std::mem::take(&mut self.catalog.renderings);
        self.targets = renderings
            .into_iter()
            .map(|(pool, rendering)| (pool, Target::new(rendering)))
            .collect();
        self.counted.clear();
    }

    /// `settled` is false while there are edits that are not rendered yet. Returns what the controller's own
    /// writes call for, and when to make a pass even if nothing happens.
    pub async fn pass(&mut self, settled: bool) -> (Effect, Option<Instant>) {
        let mut done = Done::default();
        self.create_defaults(&mut done).await;
        self.create_renderings(&mut done).await;
        // Taken in at once: under steady edits, the pass that follows a render is the only settled one.
        let created = self.take_in(&mut done);
        // Pools are read live, so while edits wait, `paused` could be lifted from a target that has been withdrawn.
        let settled = settled && created < Effect::Render;
        if settled {
            self.write_pools(&mut done).await;
        }
        // Only a pass that has nothing else to write knows all that is in use.
        if settled && done.answers.is_empty() && done.errors.is_empty() {
            self.collect(&mut done).await;
        }

        for error in &done.errors {
            // The view was behind, and the watch is about to say how.
            if error.is_conflict() {
                tracing::debug!("{error}")
            } else {
                tracing::warn!("{error}")
            }
        }
        let now = Instant::now();
        if !done.errors.is_empty() {
            let calm = self
                .retry
                .map_or(Duration::ZERO, |retry| now.saturating_duration_since(retry));
            let retry = now + self.backoff.after(calm);
            self.retry = Some(retry);
            done.wake_by(retry);
        }
        (created.max(self.take_in(&mut done)), done.wake)
    }

    fn take_in(&mut self, done: &mut Done) -> Effect {
        done.answers
            .drain(..)
            .map(|answer| self.view.apply(answer))
            .max()
            .unwrap_or(Effect::Nothing)
    }

    async fn create_defaults(&self, done: &mut Done) {
        let pool = |role: &str, node_label: &str| {
            json!({
                "machineConfigSelector": {"matchLabels": {format!("{GROUP}/role"): role}},
                "nodeSelector": {"matchExpressions": [{"key": node_label, "operator": "Exists"}]},
            })
        };
        for (kind, name, spec) in [
            (
                ObjectKind::MachineConfigPool,
                MASTER,
                pool(MASTER, CONTROL_PLANE),
            ),
            (
                ObjectKind::MachineConfigPool,
                WORKER,
                pool(WORKER, "node-role.kubernetes.io/worker"),
            ),
            (ObjectKind::MachineConfiguration, CLUSTER, json!({})),
        ] {
            if !self.view.stored.contains_key(&(kind, name.to_owned())) {
                done.note(
                    self.writer
                        .create(kind, name, &document(kind, json!({"name": name}), spec))
                        .await
                        .map(Some),
                );
            }
        }
    }

    async fn create_renderings(&mut self, done: &mut Done) {
        for target in self.targets.values_mut().flatten() {
            let name = &target.configuration.name;
            if self.view.has_rendering(name) {
                target.refused = None;
            } else if target
                .refused
                .as_ref()
                .is_none_or(|(_, resend)| *resend <= Instant::now())
            {
                match self
                    .writer
                    .create(ObjectKind::MachineConfig, name, &target.document)
                    .await
                {
                    Ok(answer) => done.answers.push(answer),
                    Err(error) => {
                        let is_large = error.cause().to_lowercase().contains("too large");
                        let fault = (
                            if is_large { "TooLarge" } else { "NotStored" },
                            error.to_string(),
                        );
                        target.refused = Some((fault, Instant::now() + RESEND_AFTER));
                    }
                }
            }
            target
                .refused
                .iter()
                .for_each(|(_, resend)| done.wake_by(*resend));
        }
    }

    async fn write_pools(&mut self, done: &mut Done) {
        let pools = self.view.pools();
        let census = Census::new(&self.view.nodes, &pools);
        for (name, pool) in pools {
            if self.write_pool(name, pool, &census, done).await {
                self.counted.insert(name.to_owned(), Instant::now());
            }
        }
        self.write_verdicts(&census, done).await;
    }

    /// Returns whether the status was written.
    async fn write_pool(
        &self,
        name: &str,
        pool: &Pool,
        census: &Census<'_>,
        done: &mut Done,
    ) -> bool {
        let key = (ObjectKind::MachineConfigPool, name.to_owned());
        let (Some(stored), Some(target)) = (self.view.stored.get(&key), self.targets.get(name))
        else {
            return false;
        };
        let (before, now): (PoolStatus, _) = (status_of(stored), Timestamp::now());
        let pass = PoolPass {
            name,
            pool,
            in_doubt: self
                .view
                .inputs
                .get(&key)
                .is_some_and(|input| input.found.has_errors()),
            generation: stored.generation,
            rendered: match target {
                Ok(Target {
                    refused: Some((fault, _)),
                    ..
                })
                | Err(fault) => Err(fault.clone()),
                Ok(target) => Ok(target.configuration.clone()),
            },
            census,
            now,
        };
        let outcome = pass.decide(&before);
        if let Some(at) = outcome
            .wake
            .and_then(|at| Instant::now().checked_add(at.duration_since(now).unsigned_abs()))
        {
            done.wake_by(at);
        }

        let changed = outcome.status != before;
        let counted = self
            .counted
            .get(name)
            .map(|at| *at + COUNT_INTERVAL)
            .filter(|next| *next > Instant::now());
        let put_off = counted.filter(|_| changed && gist(&outcome.status) == gist(&before));
        if let Some(next) = put_off {
            done.wake_by(next);
        } else if changed
            && !done.note(
                self.writer
                    .status(&key, stored, &outcome.status, &outcome.events)
                    .await,
            )
        {
            // Nodes are told only what a successor would find in the status.
            return false;
        }
        let assignments = outcome
            .assignments
            .iter()
            .filter(|(_, rendering)| self.view.has_rendering(rendering));
        let patches = assignments.map(|(node, rendering)| {
            self.writer.assign(
                &node.name,
                self.view.node_versions.get(&node.name),
                rendering,
            )
        });
        let mut patches = stream::iter(patches).buffer_unordered(PARALLEL);
        while let Some(result) = patches.next().await {
            done.note(result.map(Some));
        }
        changed && put_off.is_none()
    }

    async fn write_verdicts(&self, census: &Census<'_>, done: &mut Done) {
        let now = Timestamp::now();
        for (key, verdict) in &self.catalog.verdicts {
            let Some(stored) = self.view.stored.get(key) else {
                continue;
            };
            done.note(match key {
                (ObjectKind::MachineConfig, _) => {
                    let (status, events) =
                        object_status::config(status_of(stored), stored.generation, verdict, now);
                    self.writer.status(key, stored, &status, &events).await
                }
                (ObjectKind::MachineConfiguration, name) => {
                    let whole =
                        (name == CLUSTER).then_some((self.catalog.policies.as_ref(), census));
                    let (status, events) = object_status::configuration(
                        status_of(stored),
                        stored.generation,
                        verdict,
                        whole,
                        now,
                    );
                    self.writer.status(key, stored, &status, &events).await
                }
                (ObjectKind::MachineConfigPool, _) => continue,
            });
        }
    }

    /// Deletes the renderings that no pool and no node names.
    async fn collect(&self, done: &mut Done) {
        let pools = self
            .view
            .stored
            .iter()
            .filter(|((kind, _), _)| *kind == ObjectKind::MachineConfigPool);
        let statuses = Vec::from_iter(pools.map(|(_, stored)| status_of::<PoolStatus>(stored)));
        let named = statuses.iter().flat_map(|status| {
            status
                .configuration
                .iter()
                .chain(&status.desired_configuration)
        });
        let targets = self
            .targets
            .values()
            .flatten()
            .map(|target| &target.configuration);
        let in_pools = BTreeSet::from_iter(named.chain(targets).map(|known| known.name.as_str()));
        let on_a_node = |name| {
            self.view
                .nodes
                .values()
                .any(|node| node.wants(name) || node.current() == Some(name))
        };
        for (key, stored) in self
            .view
            .stored
            .iter()
            .filter(|(_, stored)| stored.is_rendered)
        {
            if !in_pools.contains(key.1.as_str()) && !on_a_node(&key.1) {
                done.note(self.writer.delete(key, stored).await.map(Some));
            }
        }
    }
}

impl Target {
    fn new(rendering: Result<Rendering, Diagnostics>) -> Result<Self, Fault> {
        let rendering = rendering.map_err(|found| ("Refused", found.summary()))?;
        let document =
            rendered::pack(&rendering).map_err(|fault| ("TooLarge", fault.to_string()))?;
        let configuration = PoolConfiguration {
            name: rendering.name,
            source: rendering.objects,
            verified_at: None,
        };
        Ok(Self {
            configuration,
            document,
            refused: None,
        })
    }
}

/// A status that someone has garbled counts as none, and is written afresh.
fn status_of<T: DeserializeOwned + Default>(stored: &Stored) -> T {
    T::deserialize(&stored.status).unwrap_or_default()
}

/// All but the counts and messages.
fn gist(status: &PoolStatus) -> impl PartialEq {
    let conditions = Vec::from_iter(
        status
            .conditions
            .iter()
            .map(|condition| (&condition.status, &condition.reason)),
    );
    (
        status.observed_generation,
        &status.configuration,
        &status.desired_configuration,
        &status.canary,
        conditions,
    )
}
