//! The cluster as last seen: mcfgd's objects, and a little of each Node.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, LocalBoxStream},
};
use serde_json::{Value, json};

use super::{
    catalog::{Input, Key},
    machine::Machine,
    membership::Pools,
    object::{Object, collection, document, plural},
};
use crate::{
    api::{ApiError, Change, Client, NODES, Node, Query, is_older},
    manifest::ObjectKind,
};

/// A Node is 5 to 30 kB of JSON.
const NODES_A_PAGE: u32 = 250;
/// A MachineConfig can be 1.5 MB.
const OBJECTS_A_PAGE: u32 = 10;

#[derive(Default)]
pub struct View {
    pub inputs: BTreeMap<Key, Input>,
    /// For each input and each rendered object.
    pub stored: BTreeMap<Key, Stored>,
    pub nodes: BTreeMap<String, Machine>,
    pub node_versions: BTreeMap<String, String>,
    /// The labels that are kept. A node may have hundreds.
    label_keys: BTreeSet<String>,
}

pub struct Stored {
    pub uid: String,
    pub version: String,
    pub generation: i64,
    pub status: Value,
    pub is_rendered: bool,
    labels: BTreeMap<String, String>,
}

pub enum Update {
    Object(ObjectKind, Change<Object>),
    Node(Change<Node>),
}

/// What an update calls for, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Nothing,
    Decide,
    Render,
    /// A pool asks about a label that was not kept.
    Reload,
}

pub type Updates = LocalBoxStream<'static, Result<Update, ApiError>>;

impl View {
    /// Lists everything. Nothing is watched until the updates are polled. `more_pools` are pools from elsewhere
    /// whose selectors will be tried too.
    pub async fn load(
        client: &Client,
        more_pools: &Pools<'_>,
    ) -> Result<(Self, Updates), ApiError> {
        let (mut view, mut streams) = (Self::default(), Vec::new());
        for kind in ObjectKind::ALL {
            let query = Query {
                what: plural(kind),
                collection: collection(kind),
                fields: None,
                page: OBJECTS_A_PAGE,
            };
            let changes = client.follow(query, |object| _ = view.put_object(kind, object)).await.map_err(|error| {
                if error.status().is_none_or(|status| status.code != 404) {
                    return error;
                }
                let cause = "the CRDs are missing; install them with `mcfgd cluster manifests | kubectl apply -f -`";
                ApiError::new(&format!("list {}", plural(kind)), cause)
            })?;
            streams.push(
                changes
                    .map_ok(move |change| Update::Object(kind, change))
                    .boxed_local(),
            );
        }
        view.label_keys = label_keys(&view.pools())
            .chain(label_keys(more_pools))
            .map(str::to_owned)
            .collect();
        let query = Query {
            what: "nodes".to_owned(),
            collection: NODES.to_owned(),
            fields: None,
            page: NODES_A_PAGE,
        };
        streams.push(
            client
                .follow(query, |node| _ = view.put_node(node))
                .await?
                .map_ok(Update::Node)
                .boxed_local(),
        );
        Ok((view, stream::select_all(streams).boxed_local()))
    }

    pub fn pools(&self) -> Pools<'_> {
        self.inputs.values().filter_map(Input::pool).collect()
    }

    pub fn has_rendering(&self, name: &str) -> bool {
        self.stored
            .get(&(ObjectKind::MachineConfig, name.to_owned()))
            .is_some_and(|stored| stored.is_rendered)
    }

    pub fn apply(&mut self, update: Update) -> Effect {
        match update {
            Update::Node(Change::Put(node)) => self.put_node(node),
            Update::Node(Change::Gone(node)) => {
                self.nodes.remove(&node.metadata.name);
                self.node_versions.remove(&node.metadata.name);
                Effect::Decide
            }
            Update::Object(kind, Change::Put(object)) => self.put_object(kind, object),
            Update::Object(kind, Change::Gone(object)) => {
                let key = (kind, object.metadata.name);
                if self
                    .stored
                    .get(&key)
                    .is_none_or(|stored| stored.uid != object.metadata.uid)
                {
                    return Effect::Nothing;
                }
                self.stored.remove(&key);
                self.inputs
                    .remove(&key)
                    .map_or(Effect::Decide, |_| Effect::Render)
            }
        }
    }

    fn put_node(&mut self, node: Node) -> Effect {
        let version = self
            .node_versions
            .entry(node.metadata.name.clone())
            .or_default();
        if is_older(&node.metadata.resource_version, version) {
            return Effect::Nothing;
        }
        version.clone_from(&node.metadata.resource_version);
        let machine = Machine::new(node, &self.label_keys);
        // Most updates are heartbeats.
        if self.nodes.get(&machine.name) == Some(&machine) {
            return Effect::Nothing;
        }
        self.nodes.insert(machine.name.clone(), machine);
        Effect::Decide
    }

    fn put_object(
        &mut self,
        kind: ObjectKind,
        Object {
            metadata,
            spec,
            status,
        }: Object,
    ) -> Effect {
        let key = (kind, metadata.name);
        let before = self.stored.get(&key);
        if before.is_some_and(|before| !is_older(&before.version, &metadata.resource_version)) {
            return Effect::Nothing;
        }
        let stored = Stored {
            uid: metadata.uid,
            version: metadata.resource_version,
            generation: metadata.generation,
            status,
            is_rendered: spec.get("rendered").is_some(),
            labels: metadata.labels,
        };
        let is_same = |old: &Stored| {
            (&old.uid, old.generation, &old.labels)
                == (&stored.uid, stored.generation, &stored.labels)
        };
        let effect = if stored.is_rendered || before.is_some_and(is_same) {
            Effect::Decide
        } else {
            let input = Input::read(
                kind,
                &key.1,
                &document(kind, json!({"name": key.1, "labels": stored.labels}), spec),
            );
            let kept = label_keys(&input.pool().into_iter().collect())
                .all(|label| self.label_keys.contains(label));
            self.inputs.insert(key.clone(), input);
            if kept { Effect::Render } else { Effect::Reload }
        };
        self.stored.insert(key, stored);
        effect
    }
}

fn label_keys<'a>(pools: &Pools<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    let selectors = pools
        .values()
        .filter_map(|pool| pool.node_selector.as_ref());
    Vec::from_iter(selectors.flat_map(|selector| selector.keys())).into_iter()
}
