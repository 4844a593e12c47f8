//! The forecast for a node that is known only through the API server.

use mcfgd_core::base::{Diagnostic, Tree};
use serde_json::{Value, json};

use super::{Capacity, Forecast, Level, Pod, Resource, Signal, Usage, Workload, allocatable};
use crate::kubelet::{
    config::{
        document::Document,
        effective::Config,
        merge::{Base, Layers},
        node_size::{self, NodeSize},
    },
    discovery::version::{ASSUMED, Version},
    review::{
        owners::{Managed, Owners},
        without_node::snippet_folders,
    },
    schema::key::Key,
    startup::problem::Problem,
};

/// What the API server tells of one node.
pub struct RemoteNode {
    /// The Node's `status`.
    pub status: Value,
    pub pods: Result<Vec<Pod>, String>,
    /// The kubelet's /configz, or why it could not be read.
    pub configz: Result<Value, String>,
    /// The kubelet's /stats/summary.
    pub summary: Option<Value>,
}

/// The snippets of a rendering.
pub struct RenderedSnippets<'a> {
    owners: Owners<'a>,
    layers: Layers,
}

pub struct RemoteForecast {
    pub forecast: Forecast,
    pub diagnostics: Vec<Diagnostic>,
    /// Errors that a drain would take away.
    pub unless_drained: Vec<Diagnostic>,
}

impl<'a> RenderedSnippets<'a> {
    /// `files` holds only the rendering's own files.
    pub fn of(files: &'a dyn Tree, managed: &'a Managed) -> Self {
        Self {
            owners: Owners {
                tree: files,
                managed,
            },
            layers: Layers::of_snippets(files, &Vec::from_iter(snippet_folders(files))),
        }
    }

    /// Whether a node that goes from these snippets to `next` has anything to forecast.
    pub fn matter(&self, next: &Self) -> bool {
        super::matters(&self.layers.merge(ASSUMED), &next.layers.merge(ASSUMED))
    }

    /// The keys that the snippets set on a node of this size. A later snippet's null stays, as a null.
    fn settings(&self, size: NodeSize) -> Vec<(Key, Value)> {
        let mut all = Vec::new();
        for Document { settings, .. } in self.layers.snippets() {
            let mut settings = settings.clone();
            node_size::resolve_settings(&mut settings, size);
            for (key, value) in Key::default().leaves(&settings) {
                all.retain(|(earlier, _)| *earlier != key);
                all.push((key, value.clone()));
            }
        }
        all
    }
}

/// The forecast for `node` as it goes from the snippets `old` to `new`.
pub fn forecast_remote(
    old: &RenderedSnippets,
    new: &RenderedSnippets,
    node: RemoteNode,
) -> RemoteForecast {
    let forecast = match capacity(&node.status) {
        Some(capacity) => with_capacity(old, new, node, capacity),
        None => Forecast {
            unknown: vec![
                "whether the node's pods still fit is not known: the Node has no capacity".into(),
            ],
            ..Forecast::default()
        },
    };
    let locate = |problem: &Problem| {
        new.owners
            .locate(&new.layers, &problem.keys, problem.diagnostic())
    };
    RemoteForecast {
        diagnostics: forecast.problems.iter().map(locate).collect(),
        unless_drained: forecast.unless_drained.iter().map(locate).collect(),
        forecast,
    }
}

fn with_capacity(
    old: &RenderedSnippets,
    new: &RenderedSnippets,
    node: RemoteNode,
    capacity: Capacity,
) -> Forecast {
    let size = NodeSize {
        cpus: capacity.cpus,
        memory_bytes: capacity.memory_bytes,
    };
    let version = node.status["nodeInfo"]["kubeletVersion"]
        .as_str()
        .and_then(|text| text.parse::<Version>().ok());
    let no_files = Layers {
        base: Base::Unknown,
        snippets: None,
        overrides: Vec::new(),
        allocatable_ignores_eviction: false,
    };
    let defaults = no_files.merge(version.map_or(ASSUMED, |version| version.release));
    let old = old.settings(size);

    let mut before = defaults.clone();
    match &node.configz {
        Ok(configz) => before.values = configz["kubeletconfig"].clone(),
        Err(_) => estimate(&mut before, &old, &node.status),
    }
    let (after, unset) = change(&before, &defaults, &old, &new.settings(size));
    let workload = Workload {
        capacity,
        pods: node.pods,
        usage: node.summary.as_ref().map(usage).unwrap_or_default(),
    };
    let mut forecast = super::forecast(&before, &after, &workload);
    for key in unset {
        forecast.unknown.push(format!(
            "`{key}` is taken to return to its default, but the node's own files may set it"
        ));
    }
    if let Err(reason) = node.configz {
        let reported = |resource: Resource| {
            resource.parse(node.status["allocatable"][resource.name()].as_str()?)
        };
        let is_exact = allocatable(&before, &capacity)
            .into_iter()
            .all(|(resource, amount)| reported(resource) == Some(amount));
        let caveat = if is_exact {
            ""
        } else {
            "; the node reserves other amounts than its snippets say"
        };
        forecast.unknown.push(format!(
            "the node's own kubelet settings are taken to be the defaults: {reason}{caveat}"
        ));
    }
    forecast
}

/// Without /configz, the configuration is taken to be the defaults, what the Node shows, and the snippets.
fn estimate(config: &mut Config, snippets: &[(Key, Value)], status: &Value) {
    let most_pods = status["capacity"]["pods"]
        .as_str()
        .and_then(|text| Resource::Pods.parse(text));
    if let Some(most_pods) = most_pods {
        config.set(&Key::parse("maxPods"), most_pods.into());
    }
    let isolates_storage = status["capacity"]
        .get(Resource::EphemeralStorage.name())
        .is_some();
    config.set(
        &Key::parse("localStorageCapacityIsolation"),
        isolates_storage.into(),
    );
    for (key, value) in snippets {
        config.set(key, value.clone());
    }
}

/// The configuration with the `new` snippets in place of the `old`, and the keys whose values are then a guess.
fn change(
    before: &Config,
    defaults: &Config,
    old: &[(Key, Value)],
    new: &[(Key, Value)],
) -> (Config, Vec<Key>) {
    let mut after = before.clone();
    let mut unset = Vec::new();
    for (key, _) in old
        .iter()
        .filter(|(key, _)| new.iter().all(|(other, _)| other != key))
    {
        let earlier = after.clone();
        after.set(key, key.get(&defaults.values).cloned().unwrap_or_default());
        if super::matters(&earlier, &after) {
            unset.push(key.clone());
        }
    }
    for (key, value) in new.iter().filter(|setting| !old.contains(setting)) {
        after.set(key, value.clone());
    }
    // A null or a zero stands for the default.
    for key in ["maxPods", "localStorageCapacityIsolation", "cgroupsPerQOS"] {
        if after.get(key).is_null() || *after.get(key) == json!(0) {
            after.set(&Key::parse(key), defaults.get(key).clone());
        }
    }
    (after, unset)
}

fn capacity(status: &Value) -> Option<Capacity> {
    let all = status["capacity"].as_object()?;
    let amount = |resource: Resource| resource.parse(all.get(resource.name())?.as_str()?);
    let huge_pages = all
        .iter()
        .filter(|(name, _)| name.starts_with("hugepages-"));
    Some(Capacity {
        cpus: amount(Resource::Cpu)? / 1000,
        memory_bytes: amount(Resource::Memory)?,
        huge_page_bytes: huge_pages
            .filter_map(|(_, size)| Resource::Memory.parse(size.as_str()?))
            .fold(0, u64::saturating_add),
        storage_bytes: amount(Resource::EphemeralStorage),
    })
}

fn usage(summary: &Value) -> Usage {
    let node = &summary["node"];
    let level = |stats: &Value, available: &str, capacity: &str| {
        Some(Level {
            available: stats[available].as_u64()?,
            capacity: stats[capacity].as_u64()?,
        })
    };
    let measure = |signal| match signal {
        Signal::Memory => {
            let available = node["memory"]["availableBytes"].as_u64()?;
            let capacity = available.saturating_add(node["memory"]["workingSetBytes"].as_u64()?);
            Some(Level {
                available,
                capacity,
            })
        }
        Signal::NodeFs => level(&node["fs"], "availableBytes", "capacityBytes"),
        Signal::NodeFsInodes => level(&node["fs"], "inodesFree", "inodes"),
        Signal::ImageFs => level(
            &node["runtime"]["imageFs"],
            "availableBytes",
            "capacityBytes",
        ),
        Signal::ImageFsInodes => level(&node["runtime"]["imageFs"], "inodesFree", "inodes"),
        Signal::Pids => {
            let capacity = node["rlimit"]["maxpid"].as_u64()?;
            let available = capacity.saturating_sub(node["rlimit"]["curproc"].as_u64()?);
            Some(Level {
                available,
                capacity,
            })
        }
    };
    let containers = node["systemContainers"]
        .as_array()
        .map(Vec::as_slice)
        .unwrap_or_default();
    let pods = containers
        .iter()
        .find(|container| container["name"] == "pods");
    Usage {
        signals: Signal::ALL
            .into_iter()
            .filter_map(|signal| Some((signal, measure(signal)?)))
            .collect(),
        pods_memory_bytes: pods.and_then(|pods| pods["memory"]["workingSetBytes"].as_u64()),
    }
}
