//! Whether a pod may be on a Node. The scheduler asks that once, but the kubelet asks again at each start.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::node::{Node, Taint};

pub const OS_LABEL: &str = "kubernetes.io/os";
/// The kubelet goes by its own OS, whatever the Node's label says.
pub const OS: &str = "linux";

/// These fields of a pod's `spec`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    node_selector: BTreeMap<String, String>,
    affinity: Affinity,
    tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<Terms>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Terms {
    node_selector_terms: Vec<Term>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<Requirement>,
    match_fields: Vec<Requirement>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

impl Placement {
    /// A label that the pod selects, and that the Node lacks, as `key=value`.
    pub fn missing_label(&self, node: &Node) -> Option<String> {
        let mut selected = self.node_selector.iter();
        let (key, value) = selected.find(|(key, value)| label(node, key) != Some(value))?;
        Some(format!("{key}={value}"))
    }

    pub fn has_affinity_for(&self, node: &Node) -> bool {
        let required = self.affinity.node_affinity.required.as_ref();
        required.is_none_or(|terms| {
            terms
                .node_selector_terms
                .iter()
                .any(|term| term.holds(node))
        })
    }

    /// The key of a NoExecute taint that the pod does not tolerate. The kubelet minds no other effect.
    pub fn barring_taint<'a>(&self, node: &'a Node) -> Option<&'a str> {
        let is_tolerated = |taint| self.tolerations.iter().any(|it| it.covers(taint));
        let mut taints = node.spec.taints.iter();
        let taint = taints.find(|taint| taint.effect == "NoExecute" && !is_tolerated(taint))?;
        Some(&taint.key)
    }
}

fn label<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    match key {
        OS_LABEL => Some(OS),
        _ => node.metadata.labels.get(key).map(String::as_str),
    }
}

impl Term {
    /// An empty term matches no node. The only field that a term can name is the Node's name.
    fn holds(&self, node: &Node) -> bool {
        let (labels, fields) = (&self.match_expressions, &self.match_fields);
        !(labels.is_empty() && fields.is_empty())
            && labels.iter().all(|it| it.holds(label(node, &it.key)))
            && fields.iter().all(|it| it.holds(Some(node.name())))
    }
}

impl Requirement {
    /// An operator of a later release is taken to hold.
    fn holds(&self, value: Option<&str>) -> bool {
        let is_listed = self.values.iter().any(|it| Some(it.as_str()) == value);
        let number = |text: Option<&str>| text?.parse::<i64>().ok();
        let numbers = number(value).zip(number(self.values.first().map(String::as_str)));
        match self.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
            "Lt" => numbers.is_some_and(|(value, bound)| value < bound),
            _ => true,
        }
    }
}

impl Toleration {
    fn covers(&self, taint: &Taint) -> bool {
        let compares_values = matches!(self.operator.as_str(), "" | "Equal");
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && (!compares_values || self.value == taint.value)
    }
}
