//! The spec of a MachineConfigPool.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{refuse::refuse, valid_name};
use crate::{
    base::Diagnostics,
    yaml::{Field, Fields},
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

/// A Kubernetes label selector.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Requirement {
    key: String,
    /// Empty for any value.
    values: Vec<String>,
    negated: bool,
}

impl Selector {
    /// The labels that it looks at.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|requirement| requirement.key.as_str())
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(
            |Requirement {
                 key,
                 values,
                 negated,
             }| {
                labels
                    .get(key)
                    .is_some_and(|value| values.is_empty() || values.contains(value))
                    != *negated
            },
        )
    }
}

pub fn read(spec: &mut Fields, found: &mut Diagnostics) -> Pool {
    let machine_config_selector = spec
        .take("machineConfigSelector")
        .and_then(|field| selector(&field, found));
    let node_selector = spec
        .take("nodeSelector")
        .and_then(|field| selector(&field, found));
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
    // OpenShift's controller writes this into the spec.
    spec.tolerate(&["configuration"]);
    refuse(
        spec,
        &["pinnedImageSets"],
        "mcfgd does not manage images: remove it",
        found,
    );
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
            .and_then(|field| limit(&field, found))
            .unwrap_or_default(),
        soak_time: spec
            .filled("soakTime")
            .and_then(|field| field.duration(found))
            .unwrap_or_default(),
        progress_deadline: spec
            .filled("progressDeadline")
            .and_then(|field| field.duration(found)),
    }
}

fn limit(field: &Field, found: &mut Diagnostics) -> Option<MaxUnavailable> {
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

/// `None` too where a part is at fault, since the rest would select more than was meant.
fn selector(field: &Field, found: &mut Diagnostics) -> Option<Selector> {
    let mut faults = Diagnostics::default();
    let mut fields = field.map(found)?;
    let mut requirements = Vec::new();
    // Not `filled`: the value of a node's role label is the empty string.
    for (key, value) in fields
        .take("matchLabels")
        .map(|field| field.pairs(&mut faults))
        .unwrap_or_default()
    {
        let values = value
            .string(&mut faults)
            .map(|value| vec![value.to_owned()]);
        requirements.extend(values.map(|values| Requirement {
            key: key.to_owned(),
            values,
            negated: false,
        }));
    }
    for field in fields.list("matchExpressions", &mut faults) {
        requirements.extend(expression(&field, &mut faults));
    }
    fields.finish(&mut faults);
    let selector =
        (!faults.has_errors() && !requirements.is_empty()).then_some(Selector(requirements));
    found.extend(faults);
    selector
}

fn expression(field: &Field, found: &mut Diagnostics) -> Option<Requirement> {
    let mut fields = field.map(found)?;
    let operators = [
        ("In", (true, false)),
        ("NotIn", (true, true)),
        ("Exists", (false, false)),
        ("DoesNotExist", (false, true)),
    ];
    let key = fields
        .require("key", found)
        .and_then(|field| field.string(found));
    let operator = fields
        .require("operator", found)
        .and_then(|field| field.one_of(&operators, found));
    let values = fields.list("values", found);
    fields.finish(found);
    let (has_values, negated) = operator?;
    if has_values == values.is_empty() {
        let remedy = "In and NotIn need `values`; Exists and DoesNotExist take none";
        found.push(
            field
                .error("has `values` that do not fit its operator")
                .help(remedy),
        );
    }
    let values = values
        .iter()
        .filter_map(|value| value.string(found))
        .map(str::to_owned)
        .collect();
    Some(Requirement {
        key: key?.to_owned(),
        values,
        negated,
    })
}
