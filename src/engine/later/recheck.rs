//! Looks again at the signs that are in doubt or broken.

use mcfgd_analysis::{kubelet, settings::Settings};
use mcfgd_core::{
    model::Action,
    stored::{Baseline, CheckBaseline, Ledger, Sign, State},
};

use crate::{
    fault::Fault,
    gate::{self, Terms, Trigger},
    host::Host,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Starts no pod, pull or command, so `status` may do this too.
    Passive,
    /// Needs the lock.
    Full,
}

pub async fn recheck(host: &mut impl Host, state: &mut State, depth: Depth) -> Result<(), Fault> {
    state
        .proof
        .forget(|sign| is_moot(sign, host.ledger(), host.settings()));
    let mut signs = state.proof.open_signs();
    signs.retain(|sign| !sign.is_past() && (depth == Depth::Full || sign.is_passive()));
    if signs.is_empty() || !host.has_services() {
        return Ok(());
    }
    let terms = Terms {
        after_boot: state.proof.has_booted_since_doubt(&host.now().moment.boot),
        ..Terms::new(Trigger::Recheck(signs))
    };
    let declared = host.ledger().rendering.policies.health_checks.iter();
    let checks = declared.map(|(name, check)| CheckBaseline {
        name: name.clone(),
        check: check.clone(),
        passed: false,
    });
    let baseline = Baseline {
        health_checks: checks.collect(),
        ..Baseline::default()
    };
    let verdict = gate::run(host, &baseline, &terms).await?;
    state.proof.relearn(&verdict.held, &verdict.doubts);
    Ok(())
}

/// Whether nothing asks for the sign any more.
fn is_moot(sign: &Sign, ledger: &Ledger, settings: &Settings) -> bool {
    match sign {
        Sign::TrialPod | Sign::Traffic(_) => !settings.trial_pod,
        Sign::HealthCheck(name) => !ledger.rendering.policies.health_checks.contains_key(name),
        Sign::UntriedUnit(unit) | Sign::SkippedUnit(unit) => !has_policy(unit, ledger, settings),
        _ => false,
    }
}

fn has_policy(unit: &str, ledger: &Ledger, settings: &Settings) -> bool {
    let is_kubelet =
        kubelet::is_kubelet_unit(unit) || settings.kubelet_unit.as_deref() == Some(unit);
    let concerns =
        |action: &Action| action.unit() == Some(unit) || (action.is_disruptive() && is_kubelet);
    let policies = ledger
        .owned
        .values()
        .filter_map(|owned| owned.policy.as_ref());
    policies.flat_map(|policy| &policy.actions).any(concerns)
}
