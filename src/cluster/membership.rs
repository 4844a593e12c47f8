//! Which pool each node is in. Where the pools leave a doubt, the node is in none and is left alone.

use std::{collections::BTreeMap, fmt};

use super::machine::Machine;
use crate::{
    base::text::list,
    manifest::Pool,
    model::{MASTER, WORKER},
};

pub type Pools<'a> = BTreeMap<&'a str, &'a Pool>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Membership<'a> {
    /// `listed` is true for `nodeNames` and false for `nodeSelector`.
    In {
        pool: &'a str,
        listed: bool,
    },
    NoPool,
    /// A control-plane node that `master` does not select.
    NotInMaster,
    Conflict {
        kind: Conflict,
        pools: Vec<&'a str>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conflict {
    ListedTwice,
    TwoCustomPools,
    ControlPlaneListedElsewhere,
    ListedAsMaster,
}

impl<'a> Membership<'a> {
    pub fn of(node: &Machine, pools: &Pools<'a>) -> Self {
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
            listed: listed.contains(&pool),
        };
        if claims.contains(&MASTER) {
            return member(MASTER);
        } else if node.control_plane {
            return Self::NotInMaster;
        }
        let worker = claims.contains(&WORKER);
        claims.retain(|pool| *pool != WORKER);
        match claims[..] {
            [] if worker => member(WORKER),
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

/// Why, as words that follow the node's name.
impl fmt::Display for Membership<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::In { listed: true, .. } => f.write_str("is listed in nodeNames"),
            Self::In { listed: false, .. } => f.write_str("matches nodeSelector"),
            Self::NoPool => f.write_str("is selected by no pool"),
            Self::NotInMaster => f.write_str("is a control-plane node that master does not select"),
            Self::Conflict { kind, pools } => {
                let fault = match kind {
                    Conflict::ListedTwice => "is listed in more than one pool",
                    Conflict::TwoCustomPools => "is claimed by more than one custom pool",
                    Conflict::ControlPlaneListedElsewhere => {
                        "is a control-plane node, but is listed in another pool than master"
                    }
                    Conflict::ListedAsMaster => {
                        "is not a control-plane node, but is listed in the control plane's pool"
                    }
                };
                write!(f, "{fault} ({})", list(pools))
            }
        }
    }
}

/// All nodes, sorted into their pools.
#[derive(Default)]
pub struct Census<'a> {
    pub members: BTreeMap<&'a str, Vec<&'a Machine>>,
    pub outside: Vec<(&'a Machine, Membership<'a>)>,
    /// For each pool, the names in its list that no Node has.
    pub unknown: BTreeMap<&'a str, Vec<&'a str>>,
}

impl<'a> Census<'a> {
    pub fn new(nodes: &'a BTreeMap<String, Machine>, pools: &Pools<'a>) -> Self {
        let mut census = Self::default();
        for node in nodes.values() {
            match Membership::of(node, pools) {
                Membership::In { pool, .. } => census.members.entry(pool).or_default().push(node),
                other => census.outside.push((node, other)),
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

    /// A sentence for each node that is left alone for a fault in which `pool` has a part.
    pub fn conflicts(&self, pool: &str) -> Vec<String> {
        let involves = |why: &Membership| matches!(why, Membership::Conflict { pools, .. } if pools.contains(&pool));
        self.outside
            .iter()
            .filter(|(_, why)| involves(why))
            .map(|(node, why)| format!("{} {why}", node.name))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        cluster::{catalog::Input, object::document},
        manifest::ObjectKind,
    };

    /// Each pool is `NAME` to select the label of that name, or `NAME!` to list the node.
    fn membership(labels: &str, pools: &str) -> String {
        let pool = |text: &str| {
            let (name, spec) = match text.strip_suffix('!') {
                Some(name) => (name, json!({"nodeNames": ["n"]})),
                None => (text, json!({"nodeSelector": {"matchLabels": {text: ""}}})),
            };
            let kind = ObjectKind::MachineConfigPool;
            Input::read(kind, name, &document(kind, json!({"name": name}), spec))
        };
        let inputs = Vec::from_iter(pools.split(' ').map(pool));
        let node = Machine {
            name: "n".into(),
            control_plane: labels.contains(MASTER),
            labels: labels
                .split(' ')
                .map(|label| (label.to_owned(), String::new()))
                .collect(),
            ..Machine::default()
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
