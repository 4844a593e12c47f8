//! The status of MachineConfigs and MachineConfigurations. Pure.

use std::collections::BTreeMap;

use jiff::Timestamp;
use mcfgd_analysis::kubelet::Rules;
use mcfgd_core::{
    base::text::list,
    model::{GROUP, Policies},
};

use super::{
    conditions::{Announce, Cause, Conditions, NextStatus},
    effect::{self, Sentences},
    readiness::Readiness,
};
use crate::{
    catalog::Findings,
    crd::{Condition, ConditionType, ConfigStatus, ConfigurationStatus, KubeletKeys, Reason},
    membership::Census,
};

/// What is known of one object.
pub struct ObjectFacts<'a> {
    pub name: &'a str,
    pub generation: i64,
    pub findings: &'a Findings,
    /// For each pool.
    pub pools: &'a BTreeMap<&'a str, PoolState>,
    pub now: Timestamp,
}

pub struct PoolState {
    pub readiness: Readiness,
    pub has_rollback: bool,
    pub without_effect: Sentences,
}

/// What the MachineConfiguration named `cluster` reports about the cluster as a whole.
pub struct ClusterFacts<'a> {
    /// `None` while they have an error.
    pub policies: Option<&'a Policies>,
    pub rules: &'a Rules,
    pub census: &'a Census<'a>,
}

impl ObjectFacts<'_> {
    pub fn config(&self, before: &ConfigStatus) -> NextStatus<ConfigStatus> {
        let Findings { found, pools } = self.findings;
        let mut conditions = Conditions::after(&before.conditions, self.now);
        // Most checks need a rendering, and an object that no pool selects is in none.
        if !pools.is_empty() || found.has_errors() {
            self.set_valid(&mut conditions);
        }
        if pools.is_empty() {
            let cause = not_selected();
            conditions.set_false(ConditionType::Selected, &cause, Announce::EachReason);
        } else {
            conditions.set_true(
                ConditionType::Selected,
                &Reason::Selected.into(),
                Announce::Never,
            );
            let mut states = pools
                .iter()
                .filter_map(|pool| self.pools.get(pool.as_str()));
            let sentence = states.find_map(|state| state.without_effect.get(self.name));
            effect::set_for_object(sentence, &mut conditions);
        }
        let was_live = self.was_live(
            before.observed_generation,
            &before.pools,
            &before.conditions,
        );
        self.readiness(was_live)
            .set(&mut conditions, Announce::Never);
        NextStatus {
            status: ConfigStatus {
                observed_generation: self.generation,
                pools: pools.join(","),
                conditions: conditions.list,
            },
            events: conditions.events,
        }
    }

    pub fn configuration(
        &self,
        before: &ConfigurationStatus,
        cluster: Option<&ClusterFacts>,
    ) -> NextStatus<ConfigurationStatus> {
        let mut conditions = Conditions::after(&before.conditions, self.now);
        self.set_valid(&mut conditions);
        let mut policies = before.node_disruption_policy_status.clone();
        if let Some(cluster) = cluster {
            let outsiders = &cluster.census.outsiders;
            let left_alone = (!outsiders.is_empty()).then(|| {
                Cause::new(
                    Reason::NodesInNoPool,
                    format!("left alone: {}", list(outsiders)),
                )
            });
            conditions.false_if(
                ConditionType::NodesInPools,
                left_alone.as_ref(),
                Announce::EachReason,
            );
            policies = cluster.policies.map(Policies::status).or(policies);
        }
        let was_live = self.was_live(
            before.observed_generation,
            &before.pools,
            &before.conditions,
        );
        self.readiness(was_live)
            .set(&mut conditions, Announce::Never);
        let kubelet_keys = cluster.map(|cluster| KubeletKeys {
            extra: cluster.rules.extra_keys.clone(),
            protected: cluster.rules.protected_keys.clone(),
        });
        let outsiders = cluster.iter().flat_map(|cluster| &cluster.census.outsiders);
        let unreached = list(
            outsiders
                .filter(|outsider| outsider.node.report.is_some() && !outsider.node.is_stopped),
        );
        NextStatus {
            status: ConfigurationStatus {
                unreached_nodes: (!unreached.is_empty()).then_some(unreached),
                kubelet_keys,
                pools: self.findings.pools.join(","),
                observed_generation: self.generation,
                node_disruption_policy_status: policies,
                conditions: conditions.list,
            },
            events: conditions.events,
        }
    }

    /// Whether the last status called the object live, and spoke of the same generation and pools.
    fn was_live(&self, generation: i64, pools: &str, conditions: &[Condition]) -> bool {
        generation == self.generation
            && pools == self.findings.pools.join(",")
            && Condition::find(conditions, ConditionType::Ready).is_some_and(Condition::is_true)
    }

    fn readiness(&self, was_live: bool) -> Readiness {
        let Findings { found, pools } = self.findings;
        if found.has_errors() {
            return Readiness::Stalled(Cause::new(Reason::Refused, found.summary()));
        }
        if pools.is_empty() {
            return Readiness::Stalled(not_selected());
        }
        let states = || {
            pools
                .iter()
                .filter_map(|pool| Some((pool, self.pools.get(pool.as_str())?)))
        };
        let live = Readiness::Ready(Reason::Live.into());
        // An object that has been live stays so while other objects' edits roll out, or fail.
        if was_live && !states().any(|(_, state)| state.has_rollback) {
            return live;
        }
        let not_live =
            Vec::from_iter(states().filter_map(|(pool, state)| state.readiness.for_object(pool)));
        let stalled = not_live
            .iter()
            .find(|readiness| matches!(readiness, Readiness::Stalled(_)));
        stalled.or(not_live.first()).cloned().unwrap_or(live)
    }

    fn set_valid(&self, conditions: &mut Conditions) {
        let found = &self.findings.found;
        let warnings = Vec::from_iter(found.warnings().map(ToString::to_string));
        if found.has_errors() {
            let cause = Cause::new(Reason::Refused, found.summary());
            conditions.set_false(ConditionType::Valid, &cause, Announce::EachMessage);
        } else if warnings.is_empty() {
            conditions.set_true(ConditionType::Valid, &Reason::Valid.into(), Announce::Never);
        } else {
            let cause = Cause::new(Reason::ValidWithWarnings, warnings.join("; "));
            conditions.set_true(ConditionType::Valid, &cause, Announce::EachMessage);
        }
    }
}

fn not_selected() -> Cause {
    let remedy = format!("set its label {GROUP}/role to a pool's name");
    Cause::new(
        Reason::NotSelected,
        format!("no pool selects it, so it reaches no node; {remedy}"),
    )
}
