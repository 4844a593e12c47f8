//! The status of MachineConfigs and MachineConfigurations. Pure.

use jiff::Timestamp;

use super::conditions::{Conditions, Event, Tell};
use crate::{
    base::text::list,
    cluster::{
        catalog::Verdict,
        crd::{ConfigStatus, ConfigurationStatus},
        membership::Census,
    },
    model::{GROUP, Policies},
};

pub fn config(
    before: ConfigStatus,
    generation: i64,
    verdict: &Verdict,
    now: Timestamp,
) -> (ConfigStatus, Vec<Event>) {
    let mut conditions = Conditions::after(&before.conditions, now);
    // Most checks need the rendering, and an object that no pool selects is in none.
    if !verdict.pools.is_empty() || verdict.found.has_errors() {
        valid(&mut conditions, verdict);
    }
    if verdict.pools.is_empty() {
        let message = format!(
            "no pool selects it, so it reaches no node; set its label {GROUP}/role to a pool's name"
        );
        conditions.set("Selected", false, "NotSelected", &message, Tell::Warn);
    } else {
        conditions.set("Selected", true, "Selected", "", Tell::Never);
    }
    let pools = verdict.pools.join(",");
    (
        ConfigStatus {
            observed_generation: generation,
            pools,
            conditions: conditions.list,
        },
        conditions.events,
    )
}

/// `whole` is for the object named `cluster`, which also speaks for the cluster as a whole.
pub fn configuration(
    before: ConfigurationStatus,
    generation: i64,
    verdict: &Verdict,
    whole: Option<(Option<&Policies>, &Census)>,
    now: Timestamp,
) -> (ConfigurationStatus, Vec<Event>) {
    let mut conditions = Conditions::after(&before.conditions, now);
    valid(&mut conditions, verdict);
    match whole.map(|(_, census)| &census.outside[..]) {
        Some([]) => conditions.set("NodesInPools", true, "AsExpected", "", Tell::Never),
        Some(outside) => {
            let nodes = list(
                outside
                    .iter()
                    .map(|(node, why)| format!("{} {why}", node.name)),
            );
            conditions.set(
                "NodesInPools",
                false,
                "NodesInNoPool",
                &format!("left alone: {nodes}"),
                Tell::Warn,
            );
        }
        None => {}
    }
    let policies = whole
        .and_then(|(policies, _)| policies)
        .map(Policies::status);
    let status = ConfigurationStatus {
        observed_generation: generation,
        node_disruption_policy_status: policies.or(before.node_disruption_policy_status),
        conditions: conditions.list,
    };
    (status, conditions.events)
}

fn valid(conditions: &mut Conditions, verdict: &Verdict) {
    let warnings = Vec::from_iter(verdict.found.warnings().map(ToString::to_string));
    if verdict.found.has_errors() {
        conditions.set(
            "Valid",
            false,
            "Refused",
            &verdict.found.summary(),
            Tell::WarnOfEach,
        );
    } else if warnings.is_empty() {
        conditions.set("Valid", true, "Valid", "", Tell::Never);
    } else {
        conditions.set(
            "Valid",
            true,
            "ValidWithWarnings",
            &warnings.join("; "),
            Tell::WarnOfEach,
        );
    }
}
