//! The status of MachineConfigs and MachineConfigurations. Pure.

use jiff::Timestamp;

use super::conditions::{Announce, Cause, Conditions, NextStatus};
use crate::{
    base::text::list,
    cluster::{
        catalog::Findings,
        crd::{ConditionType, ConfigStatus, ConfigurationStatus, Reason},
        membership::Census,
    },
    model::{GROUP, Policies},
};

/// What is known of one object.
pub struct ObjectFacts<'a> {
    pub generation: i64,
    pub findings: &'a Findings,
    pub now: Timestamp,
}

/// What the MachineConfiguration named `cluster` reports about the cluster as a whole.
pub struct ClusterFacts<'a> {
    /// `None` while they have an error.
    pub policies: Option<&'a Policies>,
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
            let message = format!(
                "no pool selects it, so it reaches no node; set its label {GROUP}/role to a pool's name"
            );
            let cause = Cause::new(Reason::NotSelected, message);
            conditions.set_false(ConditionType::Selected, &cause, Announce::EachReason);
        } else {
            conditions.set_true(
                ConditionType::Selected,
                &Reason::Selected.into(),
                Announce::Never,
            );
        }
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
        NextStatus {
            status: ConfigurationStatus {
                observed_generation: self.generation,
                node_disruption_policy_status: policies,
                conditions: conditions.list,
            },
            events: conditions.events,
        }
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
