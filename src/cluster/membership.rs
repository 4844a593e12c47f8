//! Which pool each node is in. Where the pools leave a doubt, the node is in none and is left alone.

use std::{collections::BTreeMap, fmt};

use mcfgd_core::{
    base::text::list,
    manifest::Pool,
    model::{MASTER, WORKER},
};

use super::node::NodeInfo;

pub type Pools<'a> = BTreeMap<&'a str, &'a Pool>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Membership<'a> {
    In {
        pool: &'a str,
        by: ChosenBy,
    },
    NoPool,
    /// A control-plane node that `master` does not select.
    NotInMaster,
    Conflict {
        kind: Conflict,
        pools: Vec<&'a str>,
    },
}

/// The field of the pool that chose the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChosenBy {
    NodeNames,
    NodeSelector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conflict {
    ListedTwice,
    TwoCustomPools,
    ControlPlaneListedElsewhere,
    ListedAsMaster,
}

impl<'a> Membership<'a> {
    pub fn of(node: &NodeInfo, pools: &Pools<'a>) -> Self {
        let names = |test: &dyn Fn(&Pool) -> bool| {
            Vec::from_iter(
                pools
                    .iter()
                    .filter(|(_, pool)| test(pool))
                    .map(|(name, _)| *name),
            )
        };
        let listed = names(&|pool| pool.node_names.contains(&node.name));
        let conflict = |kind, pools| Self::Conflict { kind, pools };
        match listed[..] {
            [_, _, ..] => return conflict(Conflict::ListedTwice, listed),
            [MASTER] if !node.control_plane => return conflict(Conflict::ListedAsMaster, listed),
            [pool] if pool != MASTER && node.control_plane => {
                return conflict(Conflict::ControlPlaneListedElsewhere, listed);
            }
            _ => {}
        }
        let mut claims = names(&|pool| {
            pool.node_selector
                .as_ref()
                .is_some_and(|selector| selector.matches(&node.labels))
        });
        claims.extend(&listed);
        let member = |pool| Self::In {
            pool,
            by: if listed.contains(&pool) {
                ChosenBy::NodeNames
            } else {
                ChosenBy::NodeSelector
            },
        };
        if claims.contains(&MASTER) {
            return member(MASTER);
        }
        if node.control_plane {
            return Self::NotInMaster;
        }
        let is_worker = claims.contains(&WORKER);
        claims.retain(|pool| *pool != WORKER);
        match claims[..] {
            [] if is_worker => member(WORKER),
            [] => Self::NoPool,
            [pool] => member(pool),
            _ => conflict(Conflict::TwoCustomPools, claims),
        }
    }

    pub fn pool(&self) -> Option<&'a str> {
        match self {
            Self::In { pool, .. } => Some(pool),
            _ => None,
        }
    }
}

/// Completes a sentence that starts with the node's name.
impl fmt::Display for Membership<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::In { by, .. } => f.write_str(match by {
                ChosenBy::NodeNames => "is listed in nodeNames",
                ChosenBy::NodeSelector => "matches nodeSelector",
            }),
            Self::NoPool => f.write_str("is selected by no pool"),
            Self::NotInMaster => f.write_str("is a control-plane node that master does not select"),
            Self::Conflict { kind, pools } => {
                let cause = match kind {
                    Conflict::ListedTwice => "is listed in more than one pool",
                    Conflict::TwoCustomPools => "is claimed by more than one custom pool",
                    Conflict::ControlPlaneListedElsewhere => {
                        "is a control-plane node, but is listed in another pool than master"
                    }
                    Conflict::ListedAsMaster => {
                        "is not a control-plane node, but is listed in the control plane's pool"
                    }
                };
                write!(f, "{cause} ({})", list(pools))
            }
        }
    }
}

/// A node that is in no pool.
pub struct Outsider<'a> {
    pub node: &'a NodeInfo,
    pub why: Membership<'a>,
}

impl Outsider<'_> {
    /// The pools that contradict each other about this node, if that is why it is in none.
    pub fn conflicting_pools(&self) -> &[&str] {
        match &self.why {
            Membership::Conflict { pools, .. } => pools,
            _ => &[],
        }
    }
}

impl fmt::Display for Outsider<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.node.name, self.why)
    }
}

/// All nodes, sorted into their pools.
#[derive(Default)]
pub struct Census<'a> {
    pub members: BTreeMap<&'a str, Vec<&'a NodeInfo>>,
    pub outsiders: Vec<Outsider<'a>>,
    /// For each pool, the names in its list that no Node has.
    pub unknown: BTreeMap<&'a str, Vec<&'a str>>,
}

impl<'a> Census<'a> {
    pub fn new(nodes: &'a BTreeMap<String, NodeInfo>, pools: &Pools<'a>) -> Self {
        let mut census = Self::default();
        for node in nodes.values() {
            match Membership::of(node, pools) {
                Membership::In { pool, .. } => census.members.entry(pool).or_default().push(node),
                why => census.outsiders.push(Outsider { node, why }),
            }
        }
        for (name, pool) in pools {
            for unknown in pool
                .node_names
                .iter()
                .filter(|node| !nodes.contains_key(*node))
            {
                census.unknown.entry(name).or_default().push(unknown);
            }
        }
        census
    }

    pub fn nodes_of(&self, pool: &str) -> &[&'a NodeInfo] {
        self.members.get(pool).map_or(&[], Vec::as_slice)
    }

    /// A sentence for each node that is left alone because of a conflict that involves `pool`.
    pub fn conflicts(&self, pool: &str) -> Vec<String> {
        self.outsiders
            .iter()
            .filter(|outsider| outsider.conflicting_pools().contains(&pool))
            .map(ToString::to_string)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        catalog::Input,
        object::{Key, document},
    };
    use mcfgd_core::manifest::ObjectKind;

    /// Each pool is `NAME` to select the label of that name, or `NAME!` to list the node.
    fn membership(labels: &str, pools: &str) -> String {
        let pool = |text: &str| {
            let (name, spec) = match text.strip_suffix('!') {
                Some(name) => (name, json!({"nodeNames": ["n"]})),
                None => (text, json!({"nodeSelector": {"matchLabels": {text: ""}}})),
            };
            let kind = ObjectKind::MachineConfigPool;
            Input::read(
                &Key::pool(name),
                &document(kind, json!({"name": name}), spec),
            )
        };
        let inputs = Vec::from_iter(pools.split(' ').map(pool));
        let node = NodeInfo {
            name: "n".into(),
            control_plane: labels.contains(MASTER),
            labels: labels
                .split(' ')
                .map(|label| (label.to_owned(), String::new()))
                .collect(),
            ..NodeInfo::default()
        };
        let membership = Membership::of(&node, &inputs.iter().filter_map(Input::pool).collect());
        membership
            .pool()
            .map_or_else(|| membership.to_string(), str::to_owned)
    }

    #[test]
    fn each_node_gets_one_pool_or_a_reason() {
        for (labels, pools, expected) in [
            ("worker", "master worker gpu", "worker"),
            ("worker gpu", "master worker gpu", "gpu"),
            ("worker gpu db master", "master worker gpu db", "master"),
            ("worker", "master worker gpu!", "gpu"),
            ("gpu", "worker! gpu", "gpu"),
            ("master worker", "master! worker", "master"),
            ("other", "master worker", "is selected by no pool"),
            (
                "master worker",
                "worker",
                "is a control-plane node that master does not select",
            ),
            (
                "gpu db",
                "gpu db worker",
                "is claimed by more than one custom pool (db, gpu)",
            ),
            (
                "gpu",
                "gpu db!",
                "is claimed by more than one custom pool (gpu, db)",
            ),
            (
                "worker",
                "worker! gpu!",
                "is listed in more than one pool (gpu, worker)",
            ),
            (
                "master",
                "master worker!",
                "is a control-plane node, but is listed in another pool than master (worker)",
            ),
            (
                "worker",
                "master! worker",
                "is not a control-plane node, but is listed in the control plane's pool (master)",
            ),
        ] {
            assert_eq!(membership(labels, pools), expected, "{labels} / {pools}");
        }
    }
}
