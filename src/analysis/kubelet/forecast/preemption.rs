//! Whether new static pods fit. Each counts as critical, so the kubelet ends other pods to make room for it.

use mcfgd_core::base::{Diagnostic, text};

use super::{
    admission::requested,
    pod::Pod,
    resources::{Amounts, Resource},
};

/// The caller adds the remedy to each.
pub enum Shortage {
    /// There is room once the node is drained.
    UnlessDrained(Diagnostic),
    /// The pods that a drain leaves take too much already.
    Lasting(Diagnostic),
}

/// Static pods that take the place of others.
pub struct Replacement {
    pub old: Vec<Pod>,
    pub new: Vec<Pod>,
}

impl Replacement {
    /// The resources of which the new pods request more than the old.
    pub fn grows(&self) -> Vec<Resource> {
        let (old, new) = (Vec::from_iter(&self.old), Vec::from_iter(&self.new));
        let grows = |resource: &Resource| requested(&new, *resource) > requested(&old, *resource);
        Resource::ALL.into_iter().filter(grows).collect()
    }

    /// `pods` as they will be.
    pub fn apply<'a>(&'a self, pods: &[&'a Pod]) -> Vec<&'a Pod> {
        let is_replaced = |pod: &Pod| {
            let mut named = self.old.iter().chain(&self.new);
            pod.is_static && named.any(|other| other.name == pod.name)
        };
        let kept = pods.iter().copied().filter(|pod| !is_replaced(pod));
        kept.chain(&self.new).collect()
    }

    /// A node that is overcommitted already is no reason to refuse a pod that asks for no more than before.
    pub fn shortage(&self, pods: &[&Pod], allocatable: &Amounts) -> Option<Shortage> {
        let all = self.apply(pods);
        let lasting = Vec::from_iter(all.iter().copied().filter(|pod| pod.outlasts_drain));
        let lacking = |pods: &[&Pod]| {
            self.grows().into_iter().find_map(|resource| {
                let (needed, room) = (requested(pods, resource), *allocatable.get(&resource)?);
                let figures = format!(
                    "requests for {resource} would come to {}, and {} is allocatable",
                    resource.show(needed),
                    resource.show(room)
                );
                (needed > room).then_some((resource, figures))
            })
        };
        let new = text::list(self.new.iter().map(|pod| &pod.name));
        if let Some((_, figures)) = lacking(&lasting) {
            return Some(Shortage::Lasting(Diagnostic::error(format!(
                "the static pod {new} would not fit even on a drained node: {figures}"
            ))));
        }
        let (resource, figures) = lacking(&all)?;
        let candidates = all
            .iter()
            .filter(|pod| !pod.is_critical && pod.requests[&resource] > 0);
        let names = Vec::from_iter(candidates.map(|pod| &pod.name));
        let outcome = match names.as_slice() {
            [] => "the kubelet would reject it, or preempt a critical pod".to_owned(),
            [only] => format!("the kubelet would preempt the running pod {only}"),
            _ => format!(
                "the kubelet would preempt one or more of the running pods {}",
                text::list(names)
            ),
        };
        Some(Shortage::UnlessDrained(Diagnostic::error(format!(
            "with the static pod {new}, {figures}, so {outcome}"
        ))))
    }
}
