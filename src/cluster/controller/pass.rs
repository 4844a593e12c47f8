//! One pass: bring rendered objects, statuses and assignments in line with the view.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use mcfgd_analysis::{kubelet::Rules, plan::Assumptions};
use mcfgd_api::{ApiError, Client};
use mcfgd_core::manifest::{CLUSTER, ObjectKind};
use tokio::time::Instant;

use super::{
    access,
    conditions::Cause,
    decision::{Decision, decide},
    metrics::Metrics,
    node_edit::{self, NodeEdit},
    object_status::{ClusterFacts, ObjectFacts, PoolState},
    pool_status::{self, PoolFacts, differ_only_in_counts},
    secrets,
    target::{Origins, Target},
    unused,
    writer::Writer,
};
use crate::{
    backoff::Backoff,
    catalog::Catalog,
    crd::{PoolStatus, Reason},
    defaults::{self, Workers},
    delivery, exposure,
    membership::Census,
    namespace::{Kind, OLD_BINDING},
    node::NodeInfo,
    object::Key,
    outline::Outlines,
    view::{Effect, Update, View},
};

/// How many Nodes are patched at once.
const PARALLEL: usize = 16;
/// A pool's counts are written at most this often.
const COUNT_INTERVAL: Duration = Duration::from_secs(1);

pub struct Controller {
    view: View,
    writer: Writer,
    rules: Rules,
    workers: Workers,
    metrics: Metrics,
    catalog: Catalog,
    /// For each pool, its target or why it has none.
    targets: BTreeMap<String, Result<Target, Cause>>,
    /// For each pool, the digests of the objects and of the Secrets that its target was rendered from.
    digests: BTreeMap<String, (String, Option<String>)>,
    /// The pools whose Role could not be written in the last pass.
    ungranted: BTreeMap<String, Cause>,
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
    ungranted: BTreeMap<String, Cause>,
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
    pub fn new(
        client: Client,
        view: View,
        rules: &Rules,
        workers: Workers,
        metrics: &Metrics,
    ) -> Self {
        Self {
            view,
            writer: Writer { client },
            catalog: Catalog::default(),
            rules: rules.clone(),
            workers,
            metrics: metrics.clone(),
            targets: BTreeMap::new(),
            digests: BTreeMap::new(),
            ungranted: BTreeMap::new(),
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

    pub fn render(&mut self) {
        let assumptions = Assumptions {
            rules: self.rules.clone(),
            ..Assumptions::default()
        };
        let in_use = |new: &_| self.view.renderings_in_use(new);
        let namespace = &self.view.namespace;
        let add_secrets = |new: &mut _, found: &mut _| secrets::add_values(namespace, new, found);
        self.catalog = Catalog::of_cluster(&self.view.inputs, &assumptions, &in_use, &add_secrets);
        let cluster = Key::new(ObjectKind::MachineConfiguration, CLUSTER);
        if let Some(findings) = self.catalog.findings.get_mut(&cluster)
            && namespace
                .get(Kind::ClusterRoleBinding, OLD_BINDING)
                .is_some()
        {
            findings.found.push(exposure::old_binding());
        }
        self.targets = std::mem::take(&mut self.catalog.renderings)
            .into_iter()
            .map(|(pool, rendering)| (pool, Target::new(rendering)))
            .collect();
        let digest = |pool: &String| {
            let digests = (
                self.view.inputs_digest(pool),
                self.view.secrets_digest(pool),
            );
            (pool.clone(), digests)
        };
        self.digests = self.targets.keys().map(digest).collect();
        self.is_rendered = true;
        self.status_written.clear();
    }

    pub async fn pass(&mut self) -> Next {
        let mut writes = Writes::default();
        self.create_defaults(&mut writes).await;
        if self.is_rendered {
            self.create_renderings(&mut writes).await;
            self.deliver_earlier_renderings(&mut writes).await;
        }
        // This pass must see the new renderings: under steady edits, it is the only one that assigns them.
        let mut effect = self.apply_answers(&mut writes);
        if self.is_rendered {
            self.end_requests(&mut writes).await;
            effect = effect.max(self.apply_answers(&mut writes));
        }
        // An edit that is not rendered yet may withdraw a target, so until then no node is assigned anything.
        if self.is_rendered {
            self.write_statuses(&mut writes).await;
            self.ungranted = std::mem::take(&mut writes.ungranted);
            // While a write is outstanding, the view does not know every rendering that is in use.
            if writes.answers.is_empty() && writes.errors.is_empty() {
                self.delete_unused(&mut writes).await;
            }
        } else {
            self.write_pending(&mut writes).await;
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
                self.metrics.write_errors.inc();
            }
        }
        let now = Instant::now();
        let without_errors = now.saturating_duration_since(self.retry_at.unwrap_or(now));
        let retry_at = now + self.backoff.after(without_errors);
        self.retry_at = Some(retry_at);
        writes.wake_by(retry_at);
    }

    async fn create_defaults(&self, writes: &mut Writes) {
        for (key, document) in defaults::documents(self.workers) {
            if !self.view.stored.contains_key(&key) {
                writes.record(self.writer.create(&key, &document).await);
            }
        }
        writes.record(secrets::create_hash_key(&self.view.namespace, &self.writer).await);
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

    fn is_target(&self, rendering: &str) -> bool {
        let mut targets = self.targets.values().flatten();
        targets.any(|target| target.configuration.name == rendering)
    }

    fn is_delivered(&self, rendering: &str) -> bool {
        delivery::is_delivered(&self.view.namespace, rendering)
    }

    /// For those from before an upgrade, and those whose Secrets someone has deleted.
    async fn deliver_earlier_renderings(&self, writes: &mut Writes) {
        for (name, outline) in self.view.outlines() {
            if !self.is_delivered(name)
                && !self.is_target(name)
                && !outline.rendering.has_secrets()
                && let Some(gzip) = self.view.gzip_of(name)
            {
                let (namespace, answers) = (&self.view.namespace, &mut writes.answers);
                let result = secrets::deliver(name, &gzip, namespace, &self.writer, answers).await;
                writes.errors.extend(result.err());
            }
        }
    }

    /// Without the renderings that no node can get any more, since the values of their Secrets are lost.
    fn usable_outlines(&self) -> Outlines<'_> {
        let mut outlines = self.view.outlines();
        outlines.retain(|name, outline| {
            self.is_delivered(name) || self.is_target(name) || !outline.rendering.has_secrets()
        });
        outlines
    }

    async fn end_requests(&self, writes: &mut Writes) {
        let outlines = self.view.outlines();
        let is_on_a_node = |name: &str| {
            self.view
                .nodes
                .values()
                .any(|node| node.current() == Some(name))
        };
        for (pool, target) in &self.targets {
            let key = Key::pool(pool);
            let Some(stored) = self.view.stored.get(&key) else {
                continue;
            };
            let target = target
                .as_ref()
                .ok()
                .and_then(|target| outlines.get(target.configuration.name.as_str()));
            let remaining = stored
                .requests
                .remaining(target.copied(), &outlines, is_on_a_node);
            if remaining != stored.requests {
                writes.record(self.writer.end_requests(&key, stored, &remaining).await);
            }
        }
    }

    /// Takes `Updated` from each pool that an edit reaches, without waiting for the edit to be rendered.
    async fn write_pending(&self, writes: &mut Writes) {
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

    async fn write_statuses(&self, writes: &mut Writes) {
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

    async fn delete_unused(&self, writes: &mut Writes) {
        let targets = self.targets.values().flatten();
        let targets = BTreeSet::from_iter(targets.map(|target| target.configuration.name.as_str()));
        for (key, stored) in unused::renderings(&self.view, &targets) {
            writes.record(self.writer.delete(key, stored).await);
        }
        for (kind, resource) in unused::resources(&self.view, &targets) {
            writes.record(self.writer.delete_resource(kind, resource).await);
        }
    }
}
