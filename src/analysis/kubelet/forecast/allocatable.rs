//! How much of each resource the kubelet offers to pods.

use super::{
    reservations,
    resources::{Amounts, Resource},
    workload::Capacity,
};
use crate::kubelet::{
    config::effective::Config,
    discovery::setup::Kubelet,
    schema::{go::CpuSet, key::Key, quantity::UNIT},
};

/// A resource is left out if the kubelet does not limit it, or if a setting for it cannot be read.
///
/// `enforceNodeAllocatable` has no part in this: it decides on cgroup limits, while admission always goes by these
/// amounts.
pub fn allocatable(config: &Config, capacity: &Capacity) -> Amounts {
    let amount = |resource| Some((resource, of_resource(config, capacity, resource)?));
    Resource::ALL.into_iter().filter_map(amount).collect()
}

impl Kubelet {
    pub(crate) fn allocatable(&self, capacity: &Capacity) -> Amounts {
        allocatable(&self.config, capacity)
    }
}

fn of_resource(config: &Config, capacity: &Capacity, resource: Resource) -> Option<u64> {
    let unreserved = |whole: u64| {
        let reserved = reservations::total(config, resource.name(), Some(whole))?;
        Some(resource.round((i128::from(whole) * UNIT).saturating_sub(reserved)))
    };
    match resource {
        Resource::Cpu => match CpuSet::parse(config.text("reservedSystemCPUs")) {
            Some(reserved) => Some(
                capacity
                    .cpus
                    .saturating_sub(reserved.count())
                    .saturating_mul(1000),
            ),
            None => unreserved(capacity.cpus),
        },
        Resource::Memory => {
            Some(unreserved(capacity.memory_bytes)?.saturating_sub(capacity.huge_page_bytes))
        }
        Resource::EphemeralStorage if config.is("localStorageCapacityIsolation") => {
            unreserved(capacity.storage_bytes?)
        }
        Resource::EphemeralStorage => None,
        Resource::Pods => {
            let most = u64::try_from(config.int("maxPods")).ok()?;
            match u64::try_from(config.int("podsPerCore")).ok()? {
                0 => Some(most),
                per_core => Some(most.min(per_core.saturating_mul(capacity.cpus))),
            }
        }
    }
}

/// The keys that bear on `resource` and differ between the two configurations.
pub fn changed_keys(before: &Config, after: &Config, resource: Resource) -> Vec<Key> {
    let mut keys = match resource {
        Resource::Cpu => vec!["reservedSystemCPUs".to_owned()],
        Resource::Memory => Vec::new(),
        Resource::EphemeralStorage => vec!["localStorageCapacityIsolation".to_owned()],
        Resource::Pods => vec!["maxPods".to_owned(), "podsPerCore".to_owned()],
    };
    keys.extend(reservations::keys(after, resource.name()));
    keys.retain(|key| before.get(key) != after.get(key));
    keys.iter().map(|key| Key::parse(key)).collect()
}
