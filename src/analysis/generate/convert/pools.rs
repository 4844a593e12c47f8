//! OpenShift's pools, and the selectors by which its objects pick them.

use std::collections::BTreeMap;

use mcfgd_core::{
    base::Diagnostics,
    manifest::Object,
    model::{GROUP, MASTER, Selector, WORKER},
    yaml::{Element, Field},
};
use serde_json::json;

use super::edit;

pub const OPENSHIFT_ROLE: &str = "machineconfiguration.openshift.io/role";
/// A pool's name follows.
const POOL_LABEL: &str = "pools.operator.machineconfiguration.openshift.io/";
const BUILT_IN: &str = "machineconfiguration.openshift.io/mco-built-in";

/// The labels of each pool, by its name.
pub struct Pools(BTreeMap<String, BTreeMap<String, String>>);

impl Pools {
    /// The built-in pools, and those that were given.
    pub fn new(given: &[Object]) -> Self {
        let built_in = |name: &str| {
            (
                name.to_owned(),
                [(BUILT_IN.to_owned(), String::new())].into(),
            )
        };
        let mut pools: BTreeMap<_, BTreeMap<_, _>> = [MASTER, WORKER].map(built_in).into();
        for pool in given {
            pools
                .entry(pool.name.clone())
                .or_default()
                .extend(pool.labels.clone());
        }
        Self(pools)
    }

    /// Every pool is taken to have the usual labels that name it, so a selector can pick one that was not given.
    pub fn selected(&self, selector: &Field, found: &mut Diagnostics) -> Vec<String> {
        let Some(selector) = Selector::read(selector, found) else {
            return Vec::new();
        };
        let mut pools = self.0.clone();
        for requirement in &selector.0 {
            let by_key = requirement.key.strip_prefix(POOL_LABEL).map(str::to_owned);
            let by_value = requirement
                .values
                .iter()
                .filter(|_| requirement.key == OPENSHIFT_ROLE);
            for name in by_value.cloned().chain(by_key) {
                pools.entry(name).or_default();
            }
        }
        pools.retain(|name, labels| {
            labels.entry(format!("{POOL_LABEL}{name}")).or_default();
            labels
                .entry(OPENSHIFT_ROLE.to_owned())
                .or_insert(name.clone());
            selector.matches(labels)
        });
        pools.into_keys().collect()
    }
}

/// A MachineConfigPool that selects by mcfgd's role label.
pub fn translate(mut pool: Element) -> Element {
    // OpenShift's controller writes this.
    edit::take(&mut pool, &["spec", "configuration"]);
    if let Some(selector) = edit::get_mut(&mut pool, &["spec", "machineConfigSelector"]) {
        edit::get_mut(selector, &["matchLabels"])
            .into_iter()
            .for_each(rename_role);
        for requirement in edit::list(selector, &["matchExpressions"])
            .into_iter()
            .flatten()
        {
            if requirement.get("key").and_then(Element::as_str) == Some(OPENSHIFT_ROLE) {
                edit::put(requirement, &["key"], &json!(format!("{GROUP}/role")));
            }
        }
    }
    pool
}

/// Where both labels stand, the reader checks that they agree.
pub fn rename_role(labels: &mut Element) {
    let own = format!("{GROUP}/role");
    if labels.get(&own).is_none()
        && let Some((_, role)) = edit::take(labels, &[OPENSHIFT_ROLE])
    {
        edit::set(labels, &[&own], role);
    }
}
