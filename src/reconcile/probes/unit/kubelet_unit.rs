//! Which unit runs the kubelet. It is `kubelet.service` only on some kinds of host.

use crate::{
    host::Snapshot,
    kubelet::{self, Kubelet},
    reconcile::node::Node,
    store::Baseline,
};

impl Node {
    /// The kubelet, as the node's files describe it at this moment.
    pub fn kubelet(&self) -> Kubelet {
        kubelet::inspect(&Snapshot::new(&self.root))
    }
}

impl Baseline {
    /// The kubelet's unit, as it was noted before the change.
    pub fn kubelet_unit(&self) -> &str {
        let mut noted = self.units.keys().map(String::as_str);
        noted
            .find(|unit| kubelet::is_kubelet_unit(unit))
            .unwrap_or(kubelet::UNIT)
    }

    pub fn kubelet_is_healthy(&self) -> bool {
        self.is_healthy(self.kubelet_unit())
    }
}
