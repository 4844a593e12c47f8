//! A canary's second verdict: when its soak ends, the health gate of its last change runs again.
//!
//! A failure rolls nothing back, since so long after the change it may have another cause. It leaves the node
//! unverified, which holds the pool.

use mcfgd_analysis::settings::Source;
use mcfgd_core::stored::{Activity, State, Subject, Unverified};

use super::{
    fault::Fault,
    probes::{self, Occasion, Terms, Verdict},
    session::Session,
};
use crate::reconcile::state::Transitions;

/// Runs the gate if the controller has named a soak that is not judged yet.
pub async fn judge(session: &Session<'_>, state: &mut State) -> Result<(), Fault> {
    let node = session.node;
    let can_be_canary = node.root.is_live() && node.settings.source == Source::Cluster;
    if !can_be_canary || state.activity != Activity::Idle {
        return Ok(());
    }
    let ended = session.store.assignment()?.ended_soak;
    if ended.is_none() || ended == state.judged_soak {
        return Ok(());
    }
    let doubt = run_gate(session, state).await?;
    state.note_unverified(Vec::from_iter(doubt), &session.now().moment);
    state.judged_soak = ended;
    Ok(())
}

/// `None` if it passes.
pub async fn run_gate(session: &Session<'_>, state: &State) -> Result<Option<Unverified>, Fault> {
    let Some(baseline) = state.last_gate.as_ref().filter(|gate| gate.has_gate()) else {
        return Ok(None);
    };
    let terms = Terms {
        occasion: Occasion::SoakEnd,
        since: 0,
        after_boot: false,
    };
    Ok(match probes::verify(session.node, baseline, terms).await? {
        Verdict::Passed(_) => None,
        Verdict::Failed(failure) => {
            let note = format!("at the end of the soak, {}", failure.cause);
            Some(Unverified::new(Subject::Soak, note))
        }
    })
}
