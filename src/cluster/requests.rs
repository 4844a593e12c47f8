//! What the commands ask of a pool. They ask by annotations, which a tool that keeps the spec in line with a
//! repository leaves alone.

use std::{collections::BTreeSet, fmt};

use jiff::Timestamp;
use mcfgd_api::Metadata;
use serde_json::{Value, json};

use super::{
    annotations::{self, RETRY},
    outline::{Edits, Outline, Outlines},
};

const ROLLBACK_TO: &str = "machineconfiguration.alauda.io/rollbackTo";
const ROLLBACK_FROM: &str = "machineconfiguration.alauda.io/rollbackFrom";
const RELEASED: &str = "machineconfiguration.alauda.io/released";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Requests {
    pub rollback: Option<Rollback>,
    /// Renderings that the cluster has no record of, and whose files the nodes may lose all the same.
    pub released: BTreeSet<String>,
    pub retry: Option<Retry>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rollback {
    /// The rendering to hold the pool at.
    pub to: String,
    /// What the objects rendered to when it was asked for.
    pub from: String,
}

/// One use of `cluster retry`: its time, and after a space the node if it names one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Retry(String);

impl Requests {
    pub fn read(pool: &Metadata) -> Self {
        let rollback =
            annotations::name(pool, ROLLBACK_TO).zip(annotations::name(pool, ROLLBACK_FROM));
        let released = pool.annotation(RELEASED).unwrap_or_default();
        Self {
            rollback: rollback.map(|(to, from)| Rollback { to, from }),
            released: released.split_whitespace().map(str::to_owned).collect(),
            retry: Retry::read(pool),
        }
    }

    /// A merge patch that makes these the pool's requests, if it still has this `resourceVersion`.
    pub fn patch(&self, version: &str) -> Value {
        let rollback = self.rollback.as_ref();
        let released = Vec::from_iter(self.released.iter().map(String::as_str)).join(" ");
        json!({"metadata": {
            "resourceVersion": version,
            "annotations": {
                ROLLBACK_TO: rollback.map(|rollback| &rollback.to),
                ROLLBACK_FROM: rollback.map(|rollback| &rollback.from),
                RELEASED: (!released.is_empty()).then_some(released),
                RETRY: self.retry.as_ref().map(Retry::as_str),
            },
        }})
    }

    /// Those that still have work to do. `target` is what the objects give. While they are refused nothing ends a
    /// rollback, or the pool would go forward to what it was rolled back from.
    pub fn remaining(
        &self,
        target: Option<&Outline>,
        outlines: &Outlines,
        is_on_a_node: impl Fn(&str) -> bool,
    ) -> Self {
        let holds =
            |rollback: &Rollback| target.is_none_or(|target| rollback.holds(target, outlines));
        Self {
            rollback: self.rollback.clone().filter(holds),
            released: self
                .released
                .iter()
                .filter(|name| is_on_a_node(name))
                .cloned()
                .collect(),
            retry: self.retry.clone(),
        }
    }
}

impl Rollback {
    /// Whether `target` still makes a change that the rollback undid. If that cannot be told, it may.
    pub fn holds(&self, target: &Outline, outlines: &Outlines) -> bool {
        let name = &target.rendering.name;
        match (
            outlines.get(self.to.as_str()),
            outlines.get(self.from.as_str()),
        ) {
            _ if *name == self.to => false,
            (Some(to), Some(from)) if *name != self.from => {
                Edits::between(to, from).have_one_in_common(&Edits::between(to, target))
            }
            _ => true,
        }
    }
}

impl Retry {
    pub fn new(now: Timestamp, node: Option<&str>) -> Self {
        Self(match node {
            Some(node) => format!("{now} {node}"),
            None => now.to_string(),
        })
    }

    /// From a pool or a Node.
    pub fn read(object: &Metadata) -> Option<Self> {
        annotations::retry(object.annotation(RETRY)?).map(Self)
    }

    pub fn node(&self) -> Option<&str> {
        Some(self.0.split_once(' ')?.1)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Retry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
