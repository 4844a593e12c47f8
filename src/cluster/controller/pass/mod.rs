//! One pass: bring rendered objects, statuses and assignments in line with the view.

mod renderings;
mod statuses;

use std::collections::BTreeMap;

use mcfgd_analysis::{kubelet::Rules, plan::Assumptions};
use mcfgd_api::{ApiError, Client};
use mcfgd_core::manifest::{CLUSTER, ObjectKind};
use tokio::time::Instant;

use super::{conditions::Cause, metrics::Metrics, secrets, target::Target, writer::Writer};
use crate::{
    backoff::Backoff,
    catalog::Catalog,
    defaults::{self, Workers},
    exposure,
    namespace::{Kind, OLD_BINDING},
    object::Key,
    view::{Effect, Update, View},
};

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
}
