//! What the controller has made, and nothing needs any more. `targets` are the pools' present renderings.

use std::collections::BTreeSet;

use mcfgd_core::manifest::ObjectKind;

use super::access;
use crate::{
    crd::PoolStatus,
    delivery,
    namespace::{Kind, Resource},
    object::Key,
    view::{Stored, View},
};

/// The renderings that no pool and no node names.
pub fn renderings<'a>(view: &'a View, targets: &BTreeSet<&str>) -> Vec<(&'a Key, &'a Stored)> {
    let mut in_pools = BTreeSet::new();
    for (key, stored) in &view.stored {
        if key.kind == ObjectKind::MachineConfigPool {
            let status = stored.status::<PoolStatus>();
            in_pools.extend(status.renderings().map(str::to_owned));
            // What a rollback undid is the difference from this one.
            let rollback = stored.requests.rollback.as_ref();
            in_pools.extend(rollback.map(|rollback| rollback.from.clone()));
        }
    }
    let is_used = |name: &str| {
        let mut nodes = view.nodes.values();
        targets.contains(name)
            || in_pools.contains(name)
            || nodes.any(|node| node.wants(name) || node.current() == Some(name))
    };
    let all = view.stored.iter();
    all.filter(|(key, stored)| stored.is_rendered && !is_used(&key.name))
        .collect()
}

/// The Secrets of renderings that have gone, and the Roles of pools that have.
pub fn resources<'a>(view: &'a View, targets: &BTreeSet<&str>) -> Vec<(Kind, &'a Resource)> {
    let parts = delivery::parts(&view.namespace)
        .filter(|(name, _)| !view.has_rendering(name) && !targets.contains(name));
    let mut unused = Vec::from_iter(parts.map(|(_, part)| (Kind::Secret, part)));
    let is_orphan = |pool: &str| !view.stored.contains_key(&Key::pool(pool));
    for kind in [Kind::RoleBinding, Kind::Role] {
        let all = view.namespace.all(kind);
        let orphans = all.filter(|it| access::pool_of(it).is_some_and(is_orphan));
        unused.extend(orphans.map(|it| (kind, it)));
    }
    unused
}
