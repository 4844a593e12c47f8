//! OpenShift's pools, and the selectors by which its objects pick them.

use std::collections::{BTreeMap, BTreeSet};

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

type Labels = BTreeMap<String, String>;

pub struct Pools {
    /// By the pool's name.
    labels: BTreeMap<String, Labels>,
    /// Those among the sources, whose labels are all known.
    given: BTreeSet<String>,
}

impl Pools {
    /// The built-in pools, and those that were given.
    pub fn new(given: &[Object]) -> Self {
        let built_in = |name: &str| {
            let mut labels = usual_labels(name);
            labels.insert(BUILT_IN.to_owned(), String::new());
            (name.to_owned(), labels)
        };
        let mut pools = BTreeMap::from([MASTER, WORKER].map(built_in));
        for pool in given {
            pools
                .entry(pool.name.clone())
                .or_default()
                .extend(pool.labels.clone());
        }
        Self {
            labels: pools,
            given: given.iter().map(|pool| pool.name.clone()).collect(),
        }
    }

    /// The pools that the selector in `field` picks, or else `role`, if the selector may have been meant for that pool.
    pub fn selected(
        &self,
        field: &Field,
        role: Option<&str>,
        found: &mut Diagnostics,
    ) -> Vec<String> {
        // An empty selector picks no pool.
        let selector = Selector::read(field, found);
        let matching = selector.as_ref().map(|it| self.matching(it));
        if let Some(matching) = matching.filter(|pools| !pools.is_empty()) {
            return matching;
        }
        let names_a_pool = selector.iter().flat_map(named_by).next().is_some();
        let may_be_meant = |role: &&str| !names_a_pool && !self.given.contains(*role);
        if let Some(role) = role.filter(may_be_meant) {
            let warning =
                field.warning(format!("selects no known pool, so it gets the role {role}"));
            found.push(warning.help("give its MachineConfigPool too, if it is for another pool"));
            return vec![role.to_owned()];
        }
        let remedy = if names_a_pool || role.is_some() {
            "correct the selector, or leave the object out, since it reaches no node"
        } else {
            "give its MachineConfigPool too, or give --role, such as --role worker"
        };
        found.push(field.error("selects no pool").help(remedy));
        Vec::new()
    }

    fn matching(&self, selector: &Selector) -> Vec<String> {
        let mut pools = self.labels.clone();
        // An export has `worker`, and all other pools with it. Otherwise a selector may name a pool that was not given.
        if !self.given.contains(WORKER) {
            for name in named_by(selector) {
                pools
                    .entry(name.to_owned())
                    .or_insert_with(|| usual_labels(name));
            }
        }
        pools.retain(|_, labels| selector.matches(labels));
        pools.into_keys().collect()
    }
}

/// Those that name a pool.
fn usual_labels(pool: &str) -> Labels {
    let by_key = (format!("{POOL_LABEL}{pool}"), String::new());
    let by_value = (OPENSHIFT_ROLE.to_owned(), pool.to_owned());
    [by_key, by_value].into()
}

fn named_by(selector: &Selector) -> impl Iterator<Item = &str> {
    selector.0.iter().flat_map(|requirement| {
        let by_key = requirement.key.strip_prefix(POOL_LABEL);
        let by_value = requirement
            .values
            .iter()
            .filter(|_| requirement.key == OPENSHIFT_ROLE);
        by_value.map(String::as_str).chain(by_key)
    })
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
