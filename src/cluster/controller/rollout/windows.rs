//! A rollout's part in maintenance windows.
//!
//! A node keeps to its windows by itself, and knows best whether a change needs a drain there. The controller steps
//! in only for a node that may run the first release, which knows no windows.

use mcfgd_core::model::{Closed, Rendering};

use super::{Outlines, Rollout};
use crate::{
    forecast::forecast,
    node::{Cordon, NodeInfo, Progress},
};

/// The pool's windows are closed.
#[derive(Clone)]
pub struct Outside {
    pub closed: Closed,
    /// The changes that would drain one of its nodes.
    pub draining: Vec<Transition>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Transition {
    pub from: Option<String>,
    pub to: String,
}

impl Transition {
    fn of(node: &NodeInfo, to: &str) -> Self {
        Self {
            from: node.current().map(str::to_owned),
            to: to.to_owned(),
        }
    }
}

impl Outside {
    /// `renderings` are those that the rollout may assign.
    pub fn new(
        closed: Closed,
        nodes: &[&NodeInfo],
        renderings: &[&str],
        outlines: &Outlines,
    ) -> Self {
        let mut draining = Vec::new();
        for node in nodes.iter().filter(|node| !node.keeps_to_windows()) {
            let possible = renderings.iter().copied().chain(node.desired.as_deref());
            draining.extend(possible.map(|to| Transition::of(node, to)));
        }
        draining.sort();
        draining.dedup();
        let nothing = Rendering::default();
        let rendering = |name: Option<&str>| {
            let outline = name.and_then(|name| outlines.get(name));
            outline.map_or(&nothing, |outline| &outline.rendering)
        };
        draining.retain(|change| {
            forecast(
                rendering(change.from.as_deref()),
                rendering(Some(&change.to)),
            )
            .drains
        });
        Self { closed, draining }
    }
}

impl<'a> Rollout<'a> {
    /// Whether the node must not be assigned `rendering` until a window opens.
    pub(super) fn is_kept_from(&self, node: &NodeInfo, rendering: &str) -> bool {
        let Some(outside) = &self.outside else {
            return false;
        };
        let is_at_risk = !node.keeps_to_windows() && !node.is_tainted();
        is_at_risk && outside.draining.contains(&Transition::of(node, rendering))
    }

    /// The nodes whose assignment is taken away because the window has closed. With none, a node of the first release
    /// calls its drain off, but finishes a change that it has begun to write.
    pub(super) fn withdrawals(&self) -> Vec<&'a NodeInfo> {
        let must_stop = |node: &&NodeInfo| {
            let is_rebooting = !node.ready && node.cordon == Some(Cordon::Mcfgd);
            let is_kept = node
                .desired
                .as_ref()
                .is_some_and(|name| self.is_kept_from(node, name));
            node.progress() == Progress::Busy && is_kept && !is_rebooting
        };
        self.nodes().filter(must_stop).collect()
    }

    /// The window that opens first, of those that nodes wait for.
    pub(super) fn awaited_window(&self) -> Option<Closed> {
        let of_node = |node: &'a NodeInfo| match &self.outside {
            Some(outside) if self.is_kept_from(node, &self.target) => Some(&outside.closed),
            _ => node.awaited_window(),
        };
        let awaited = self.nodes().filter_map(of_node);
        awaited
            .min_by_key(|closed| (closed.opens.is_none(), closed.opens))
            .cloned()
    }
}
