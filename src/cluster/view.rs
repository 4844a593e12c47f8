//! The cluster as last seen: mcfgd's objects, and a little of each Node.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, LocalBoxStream},
};
use mcfgd_api::{ApiError, Client, Delta, NODES, Query, is_older};
use mcfgd_core::{
    base::Digest,
    manifest::{self, ObjectKind, Pool},
    model::{Filling, GROUP, Placeholders, Rendering, WithoutEffect},
    render,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    catalog::{Input, Inputs, selects},
    crd::PoolStatus,
    membership::Pools,
    namespace::{self, HASH_KEY, Namespace, Resource},
    node::{NodeInfo, NodeSummary},
    object::{Key, Object, collection, document, plural},
    outline::{self, Outline, Outlines},
    rendered,
};
use crate::requests::Requests;

/// A Node is 5 to 30 kB of JSON.
const NODES_A_PAGE: u32 = 250;
/// A MachineConfig can be 1.5 MB.
const OBJECTS_A_PAGE: u32 = 10;

#[derive(Default)]
pub struct View {
    pub inputs: Inputs,
    /// For each input and each rendered object.
    pub stored: BTreeMap<Key, Stored>,
    pub nodes: BTreeMap<String, NodeInfo>,
    /// Each Node's `resourceVersion`. It is not in `nodes`, since every heartbeat changes it.
    pub node_versions: BTreeMap<String, String>,
    /// Only the controller loads this.
    pub namespace: Namespace,
    /// The rendered objects by name, still packed.
    packed: BTreeMap<String, Object>,
    /// One copy of each that some node reports.
    without_effect: BTreeSet<WithoutEffect>,
    /// Likewise.
    sources: BTreeSet<Arc<BTreeSet<String>>>,
    /// The Node labels that a pool selects by. Only these are kept, since a Node may have hundreds.
    label_keys: BTreeSet<String>,
    /// Likewise, what some template asks of a Node.
    placeholders: Placeholders,
}

/// What the API server keeps about an object, beside its spec.
pub struct Stored {
    pub uid: String,
    pub version: String,
    pub generation: i64,
    pub status: Value,
    pub is_rendered: bool,
    /// For a rendered object that this release can read.
    pub outline: Option<Outline>,
    /// For a pool.
    pub requests: Requests,
    /// Whether it has labels or annotations, which kubectl and the GitOps tools add and the controller does not.
    pub is_applied: bool,
    labels: BTreeMap<String, String>,
}

impl Stored {
    /// A status that someone has garbled counts as none, and the controller writes it afresh.
    pub fn status<T: DeserializeOwned + Default>(&self) -> T {
        T::deserialize(&self.status).unwrap_or_default()
    }

    /// Changes with every edit that can bear on a pool's target.
    fn stamp(&self) -> String {
        let rollback = self
            .requests
            .rollback
            .as_ref()
            .map(|rollback| [&rollback.from, &rollback.to]);
        json!([self.uid, self.generation, self.labels, rollback]).to_string()
    }
}

pub enum Update {
    Object(ObjectKind, Delta<Object>),
    Node(Delta<NodeSummary>),
    Resource(namespace::Kind, Delta<Resource>),
}

/// What an update calls for, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Nothing,
    /// Statuses and assignments may be out of date.
    Decide,
    /// An object was edited, so renderings may be out of date too.
    Render,
    /// A pool or a template now asks for something that was not kept, so the Nodes must be listed again.
    Reload,
}

pub type Updates = LocalBoxStream<'static, Result<Update, ApiError>>;

impl View {
    /// Lists mcfgd's objects, but no Nodes. Nothing is watched until the updates are polled.
    pub async fn load_objects(client: &Client) -> Result<(Self, Updates), ApiError> {
        let mut view = Self::default();
        let mut streams = Vec::new();
        for kind in ObjectKind::ALL {
            let query = Query {
                what: plural(kind),
                collection: collection(kind),
                fields: None,
                page: OBJECTS_A_PAGE,
            };
            let changes = client
                .follow(query, |object| _ = view.put_object(kind, object))
                .await
                .map_err(|error| explain_missing_crd(kind, error))?;
            let updates = changes.map_ok(move |change| Update::Object(kind, change));
            streams.push(updates.boxed_local());
        }
        Ok((view, stream::select_all(streams).boxed_local()))
    }

    /// Lists the Nodes too. `more` are objects from elsewhere, whose selectors and templates will also be tried.
    pub async fn load(client: &Client, more: &Inputs) -> Result<(Self, Updates), ApiError> {
        let (mut view, of_objects) = Self::load_objects(client).await?;
        let inputs = || view.inputs.values().chain(more.values());
        let pools = inputs().filter_map(Input::pool);
        let keys = pools.flat_map(|(_, pool)| label_keys(pool));
        view.label_keys = keys.map(str::to_owned).collect();
        let objects = inputs().filter_map(|input| input.object.as_ref());
        let mut placeholders = Placeholders::from_iter(objects.flat_map(|it| it.placeholders()));
        for outline in view.outlines().values() {
            placeholders.extend(outline.placeholders.clone());
        }
        view.placeholders = placeholders;
        let query = Query {
            what: "nodes".to_owned(),
            collection: NODES.to_owned(),
            fields: None,
            page: NODES_A_PAGE,
        };
        let changes = client.follow(query, |node| _ = view.put_node(node)).await?;
        let of_nodes = changes.map_ok(Update::Node).boxed_local();
        Ok((
            view,
            stream::select_all([of_objects, of_nodes]).boxed_local(),
        ))
    }

    /// A digest of the versions of the pool and of all that goes into its rendering. `cluster wait` compares it with
    /// the controller's, which may be of another release, so its form must not change.
    pub fn inputs_digest(&self, pool: &str) -> String {
        let spec = self.inputs.get(&Key::pool(pool)).and_then(Input::pool);
        let counts = |input: &Input| match (&input.object, spec) {
            (Some(object), Some((name, spec))) => selects(name, spec, object),
            _ => true,
        };
        let keys = self.inputs.iter().filter(|(_, input)| counts(input));
        let stamps =
            String::from_iter(keys.filter_map(|(key, _)| Some(self.stored.get(key)?.stamp())));
        Digest::of(stamps.as_bytes()).short(32).to_owned()
    }

    /// The Secrets that the pool's objects name.
    pub fn secret_names(&self, pool: &str) -> BTreeSet<&str> {
        let spec = self.inputs.get(&Key::pool(pool)).and_then(Input::pool);
        let objects = self.inputs.values().filter_map(|it| it.object.as_ref());
        objects
            .filter(|object| spec.is_some_and(|(name, spec)| selects(name, spec, object)))
            .flat_map(manifest::Object::secret_names)
            .collect()
    }

    /// As [`secrets_digest`], of those Secrets as the controller has them.
    pub fn secrets_digest(&self, pool: &str) -> Option<String> {
        let version = |name| {
            let secret = self.namespace.get(namespace::Kind::Secret, name);
            secret.map(|secret| secret.metadata.resource_version.clone())
        };
        secrets_digest(&Vec::from_iter(
            self.secret_names(pool).into_iter().map(version),
        ))
    }

    /// For commands, which read no Secret: takes each value to be the one that the pool's objects give now.
    pub fn assume_secrets(&self, rendering: &mut Rendering) {
        let Some(pool) = self.stored.get(&Key::pool(&rendering.role)) else {
            return;
        };
        let held_back = pool.requests.rollback.as_ref().map(|it| it.from.clone());
        let desired = pool.status::<PoolStatus>().desired_configuration;
        let name = held_back.or(desired.map(|desired| desired.name));
        let present = &outline::or_nothing(&self.outlines(), name.as_deref()).rendering;
        for (_, entry) in rendering.entries_mut() {
            if let Some(Filling::Secret(new)) = &mut entry.filling
                && let Some((.., known)) = present
                    .secrets()
                    .find(|(.., known)| (&known.name, &known.key) == (&new.name, &new.key))
            {
                new.version.clone_from(&known.version);
            }
        }
        rendering.name = render::name(rendering);
    }

    /// A rendered object's gzip, which has no value of any Secret.
    pub fn gzip_of(&self, rendering: &str) -> Option<Vec<u8>> {
        rendered::gzip_in(&self.packed.get(rendering)?.spec)
    }

    pub fn pools(&self) -> Pools<'_> {
        self.inputs.values().filter_map(Input::pool).collect()
    }

    pub fn has_rendering(&self, name: &str) -> bool {
        self.stored
            .get(&Key::new(ObjectKind::MachineConfig, name))
            .is_some_and(|stored| stored.is_rendered)
    }

    pub fn outlines(&self) -> Outlines<'_> {
        let stored = self.stored.iter();
        stored
            .filter_map(|(key, stored)| Some((key.name.as_str(), stored.outline.as_ref()?)))
            .collect()
    }

    /// The renderings that the status of the pool of `new` names. The content checks only warn of their files.
    pub fn renderings_in_use(&self, new: &Rendering) -> Vec<Rendering> {
        let pool = self
            .stored
            .get(&Key::new(ObjectKind::MachineConfigPool, &new.role));
        let status = pool.map(Stored::status::<PoolStatus>).unwrap_or_default();
        let named = status
            .configuration
            .iter()
            .chain(&status.desired_configuration);
        let rendering = |name: &String| {
            if *name == new.name {
                // Its object may have been deleted.
                return Some(new.clone());
            }
            rendered::unpack(self.packed.get(name)?).ok()
        };
        named.filter_map(|known| rendering(&known.name)).collect()
    }

    pub fn apply(&mut self, update: Update) -> Effect {
        match update {
            Update::Node(Delta::Put(node)) => self.put_node(node),
            Update::Node(Delta::Gone(node)) => {
                self.nodes.remove(&node.metadata.name);
                self.node_versions.remove(&node.metadata.name);
                Effect::Decide
            }
            Update::Object(kind, Delta::Put(object)) => self.put_object(kind, object),
            Update::Object(kind, Delta::Gone(object)) => self.remove_object(kind, &object),
            Update::Resource(kind, change) => match self.namespace.apply(kind, change) {
                Some(name) if self.bears_on_renderings(kind, &name) => Effect::Render,
                Some(_) => Effect::Decide,
                None => Effect::Nothing,
            },
        }
    }

    fn bears_on_renderings(&self, kind: namespace::Kind, name: &str) -> bool {
        let objects = self.inputs.values().filter_map(|it| it.object.as_ref());
        let mut named = objects.flat_map(manifest::Object::secret_names);
        match kind {
            namespace::Kind::Secret => named.any(|named| name == named || name == HASH_KEY),
            namespace::Kind::ClusterRoleBinding => true,
            namespace::Kind::Role | namespace::Kind::RoleBinding => false,
        }
    }

    fn put_node(&mut self, node: NodeSummary) -> Effect {
        let version = self
            .node_versions
            .entry(node.metadata.name.clone())
            .or_default();
        if is_older(&node.metadata.resource_version, version) {
            return Effect::Nothing;
        }
        version.clone_from(&node.metadata.resource_version);
        let mut node = NodeInfo {
            values: node.values(&self.placeholders),
            ..NodeInfo::new(node, &self.label_keys)
        };
        // Most updates are heartbeats.
        if self.nodes.get(&node.name) == Some(&node) {
            return Effect::Nothing;
        }
        if let Some(report) = &mut node.report {
            share(&mut self.without_effect, &mut report.without_effect);
            if let Some(sources) = &mut report.sources {
                share(&mut self.sources, sources);
            }
        }
        self.nodes.insert(node.name.clone(), node);
        Effect::Decide
    }

    fn put_object(&mut self, kind: ObjectKind, object: Object) -> Effect {
        let key = Key::new(kind, &object.metadata.name);
        let before = self.stored.get(&key);
        let version = &object.metadata.resource_version;
        if before.is_some_and(|before| !is_older(&before.version, version)) {
            return Effect::Nothing;
        }
        let outline = rendered::unpack(&object).ok().map(Outline::new);
        let metadata = &object.metadata;
        let has_annotations = metadata
            .annotations
            .keys()
            .any(|key| !key.starts_with(GROUP));
        let stored = Stored {
            uid: metadata.uid.clone(),
            version: metadata.resource_version.clone(),
            generation: metadata.generation,
            status: object.status.clone(),
            is_rendered: object.spec.get("rendered").is_some(),
            outline,
            requests: Requests::read(metadata),
            is_applied: has_annotations || !metadata.labels.is_empty(),
            labels: metadata.labels.clone(),
        };
        let is_unedited = before.is_some_and(|before| before.stamp() == stored.stamp());
        let effect = if stored.is_rendered {
            self.packed.insert(key.name.clone(), object);
            let outline = stored.outline.as_ref();
            if outline.is_some_and(|it| !it.placeholders.is_subset(&self.placeholders)) {
                Effect::Reload
            } else {
                Effect::Decide
            }
        } else if is_unedited {
            Effect::Decide
        } else {
            let metadata = json!({"name": key.name, "labels": stored.labels});
            self.put_input(&key, &document(kind, metadata, object.spec))
        };
        self.stored.insert(key, stored);
        effect
    }

    fn put_input(&mut self, key: &Key, document: &Value) -> Effect {
        let input = Input::read(key, document);
        let needs_more_labels = input
            .pool()
            .is_some_and(|(_, pool)| label_keys(pool).any(|key| !self.label_keys.contains(key)));
        let needs_more_values = (input.object.iter().flat_map(|it| it.placeholders()))
            .any(|placeholder| !self.placeholders.contains(&placeholder));
        self.inputs.insert(key.clone(), input);
        if needs_more_labels || needs_more_values {
            Effect::Reload
        } else {
            Effect::Render
        }
    }

    fn remove_object(&mut self, kind: ObjectKind, object: &Object) -> Effect {
        let key = Key::new(kind, &object.metadata.name);
        // The controller may already have made another object of that name.
        let is_it = |stored: &Stored| stored.uid == object.metadata.uid;
        if !self.stored.get(&key).is_some_and(is_it) {
            return Effect::Nothing;
        }
        if self
            .stored
            .remove(&key)
            .is_some_and(|stored| stored.is_rendered)
        {
            self.packed.remove(&key.name);
        }
        match self.inputs.remove(&key) {
            Some(_) => Effect::Render,
            None => Effect::Decide,
        }
    }
}

/// From the `resourceVersion` of each of a pool's Secrets, and from nothing that they hold. `None` if it has none.
pub fn secrets_digest(versions: &[Option<String>]) -> Option<String> {
    let digest = Digest::of(json!(versions).to_string().as_bytes());
    (!versions.is_empty()).then(|| digest.short(32).to_owned())
}

/// A pool's nodes mostly say the same, and thousands of copies would take megabytes.
fn share<T: Ord>(known: &mut BTreeSet<Arc<T>>, value: &mut Arc<T>) {
    if let Some(copy) = known.get(value) {
        return value.clone_from(copy);
    }
    known.retain(|copy| Arc::strong_count(copy) > 1);
    known.insert(value.clone());
}

fn label_keys(pool: &Pool) -> impl Iterator<Item = &str> {
    pool.node_selector
        .iter()
        .flat_map(|selector| selector.keys())
}

fn explain_missing_crd(kind: ObjectKind, error: ApiError) -> ApiError {
    if error.status().is_none_or(|status| status.code != 404) {
        return error;
    }
    let cause =
        "the CRDs are missing; install them with `mcfgd cluster manifests | kubectl apply -f -`";
    ApiError::new(&format!("list {}", plural(kind)), cause)
}
