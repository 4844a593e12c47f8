//! Which pods a kubelet would admit again when it starts.

use std::collections::BTreeSet;

use super::{
    pod::Pod,
    resources::{Amounts, Resource},
};

pub struct Rejection<'a> {
    pub pod: &'a Pod,
    /// The resources of which too little is left for it.
    pub lacks: BTreeSet<Resource>,
}

/// The kubelet admits pods in the order of their creation. A critical pod that does not fit preempts others, which
/// comes to much the same as if it had gone first.
pub fn rejections<'a>(pods: &[&'a Pod], allocatable: &Amounts) -> Vec<Rejection<'a>> {
    let mut queue = pods.to_vec();
    queue.sort_by_key(|pod| (!pod.is_critical, &pod.created, &pod.name));
    let mut left = allocatable.clone();
    let mut rejections = Vec::new();
    for pod in queue {
        let short = left
            .iter()
            .filter(|(resource, left)| pod.requests[resource] > **left);
        let lacks = BTreeSet::from_iter(short.map(|(resource, _)| *resource));
        if lacks.is_empty() {
            for (resource, left) in &mut left {
                *left -= pod.requests[resource];
            }
        } else if !pod.is_being_deleted {
            rejections.push(Rejection { pod, lacks });
        }
    }
    rejections
}

pub fn requested(pods: &[&Pod], resource: Resource) -> u64 {
    pods.iter()
        .map(|pod| pod.requests[&resource])
        .fold(0, u64::saturating_add)
}
