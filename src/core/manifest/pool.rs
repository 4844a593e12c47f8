//! The spec of a MachineConfigPool.

use std::{collections::BTreeSet, time::Duration};

use super::{metadata::valid_name, selector, window};
use crate::{
    base::Diagnostics,
    model::{Selector, Window},
    yaml::{Field, Fields, Shape},
};

/// A selector that is absent or blank is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pool {
    pub machine_config_selector: Option<Selector>,
    pub node_selector: Option<Selector>,
    /// Empty where there is a `node_selector`.
    pub node_names: BTreeSet<String>,
    pub paused: bool,
    pub max_unavailable: MaxUnavailable,
    pub soak_time: Duration,
    pub progress_deadline: Option<Duration>,
    /// With none, a node may be drained at any time.
    pub maintenance_windows: Vec<Window>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MaxUnavailable {
    Nodes(u32),
    Percent(u32),
}

impl Default for MaxUnavailable {
    fn default() -> Self {
        Self::Nodes(1)
    }
}

impl MaxUnavailable {
    /// For a pool of `nodes`: rounded down, and at least 1.
    pub fn of(self, nodes: usize) -> usize {
        match self {
            Self::Nodes(count) => count as usize,
            Self::Percent(percent) => nodes * percent as usize / 100,
        }
        .max(1)
    }
}

pub fn shape() -> Shape {
    Shape::map("A set of nodes that get the same MachineConfigs, and the pace at which a change reaches them.")
        .required("spec", spec_shape())
        .rule("size(self.metadata.name) <= 63", "a pool's name is a role, so it has at most 63 characters")
}

fn spec_shape() -> Shape {
    let configs = selector::shape(
        "Picks MachineConfigs by label. The default picks the role that is the pool's name, and for a custom pool \
         `worker` too.",
    );
    let nodes = selector::shape(
        "Picks nodes by label. `master` beats a custom pool, which beats `worker`.",
    );
    let names = Shape::strings("Picks nodes by name.").keyword("x-kubernetes-list-type", "set");
    let paused = Shape::boolean(
        "True stops the rollout. A drain that is under way is called off, and a node that has begun to write a \
         change finishes it. New nodes still get the last verified rendering.",
    );
    let max_unavailable = Shape::any(
        "How many nodes may be unavailable, for any cause, before the rollout waits: a number, or a percentage that \
         is rounded down to at least 1. The default is 1.",
    )
    .keyword("x-kubernetes-int-or-string", true)
    .rule(
        "type(self) == int ? self >= 1 : self.matches('^([1-9][0-9]?|100)%$')",
        "must be at least 1, or from 1% to 100%; to stop a rollout, set paused",
    );
    let soak_time = Shape::duration(
        "How long the first node must stay well on a new rendering before the rest follow, as in `10m`. The default \
         is no time.",
    );
    let deadline = Shape::duration(
        "How long a node may take before the condition Stalled names it. The default is `10m`.",
    );
    let no_images = "mcfgd does not manage images: remove it";
    Shape::map("Which nodes, which MachineConfigs, and how fast.")
        .optional("machineConfigSelector", configs)
        .optional("nodeSelector", nodes)
        .optional("nodeNames", names)
        .optional("paused", paused)
        .optional("maxUnavailable", max_unavailable)
        .optional("soakTime", soak_time)
        .optional("maintenanceWindows", window::shape())
        .optional("progressDeadline", deadline)
        // OpenShift's controller writes this into the spec.
        .ignored("configuration")
        .refused(&["pinnedImageSets"], Shape::not_in_api(), no_images)
        .rule(
            "!(has(self.nodeSelector) && has(self.nodeNames))",
            "nodeSelector and nodeNames exclude each other",
        )
}

pub fn read(spec: &mut Fields, found: &mut Diagnostics) -> Pool {
    let machine_config_selector = spec
        .take("machineConfigSelector")
        .and_then(|field| Selector::read(&field, found));
    let node_selector = spec
        .take("nodeSelector")
        .and_then(|field| Selector::read(&field, found));
    let mut node_names = BTreeSet::new();
    if let Some(list) = spec.filled("nodeNames") {
        if node_selector.is_some() {
            found.push(
                list.error("cannot stand beside `nodeSelector`")
                    .help("keep one of the two"),
            );
        }
        for field in list.list(found) {
            let Some(name) = field.string(found) else {
                continue;
            };
            if let Err(rule) = valid_name(name) {
                found.push(field.error("is not a node's name").help(rule));
            } else if !node_names.insert(name.to_owned()) {
                found.push(
                    field
                        .error(format!("lists {name} a second time"))
                        .help("keep one of the two"),
                );
            }
        }
    }
    Pool {
        machine_config_selector,
        node_selector,
        node_names,
        paused: spec
            .filled("paused")
            .and_then(|field| field.boolean(found))
            .unwrap_or_default(),
        max_unavailable: spec
            .filled("maxUnavailable")
            .and_then(|field| max_unavailable(&field, found))
            .unwrap_or_default(),
        soak_time: spec
            .filled("soakTime")
            .and_then(|field| field.duration(found))
            .unwrap_or_default(),
        maintenance_windows: spec
            .take("maintenanceWindows")
            .and_then(|field| window::read(&field, found))
            .unwrap_or_default(),
        progress_deadline: spec
            .filled("progressDeadline")
            .and_then(|field| field.duration(found)),
    }
}

fn max_unavailable(field: &Field, found: &mut Diagnostics) -> Option<MaxUnavailable> {
    let nodes = field.node.as_int().and_then(|count| count.try_into().ok());
    let percent = field
        .node
        .as_str()
        .and_then(|text| text.strip_suffix('%')?.parse().ok());
    match (nodes, percent) {
        (Some(count @ 1..), _) => Some(MaxUnavailable::Nodes(count)),
        (_, Some(percent @ 1..=100)) => Some(MaxUnavailable::Percent(percent)),
        _ => {
            let remedy = "write a number such as 2 or a share such as 10%; to stop a rollout, set `paused: true`";
            found.push(
                field
                    .error("must be at least 1, or from 1% to 100%")
                    .help(remedy),
            );
            None
        }
    }
}
