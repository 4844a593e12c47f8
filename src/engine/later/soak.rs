//! A canary's second verdict: when its soak ends, the gate of its last change runs again.
//!
//! A failure rolls nothing back, since so long after the change it may have another cause. It leaves the node
//! unverified, which holds the pool.

use mcfgd_core::stored::{Activity, Doubt, State};

use super::with_declared_checks;
use crate::{
    fault::Fault,
    gate::{self, Terms, Trigger},
    host::Host,
};

/// Runs the gate if the controller has named a soak that is not judged yet.
pub async fn check_soak(host: &mut impl Host, state: &mut State) -> Result<(), Fault> {
    if !host.has_services() || state.activity != Activity::Idle {
        return Ok(());
    }
    let Some(soak) = host.ended_soak()? else {
        return Ok(());
    };
    if state.proof.judged_soak() == Some(&soak) {
        return Ok(());
    }
    if let Some(baseline) = state.proof.last_gate().filter(|gate| gate.has_gate()) {
        let baseline = with_declared_checks(baseline.clone(), host.ledger());
        let verdict = gate::run(host, &baseline, &Terms::new(Trigger::SoakEnd)).await?;
        let late = |doubt: Doubt| {
            Doubt::new(
                doubt.sign,
                format!("at the end of the soak, {}", doubt.reason),
            )
        };
        let doubts = verdict.all_doubts().map(late).collect();
        state
            .proof
            .learn(verdict.evidence(doubts, &host.now().moment.boot));
    }
    state.proof.note_soak(soak);
    Ok(())
}
