//! The real node, as the engine's `Host`, and the commands that work on it.

mod awaited;
mod boot;
mod change;
mod desired;
mod effects;
mod erase;
mod first_boot;
mod folder;
mod host;
mod kernel;
mod node;
mod planner;
mod reading;
mod reboot;
mod rescue;
mod services;
mod session;
mod signs;
mod values;
mod workload;

use mcfgd_cluster::Retry;
use mcfgd_core::{
    model::Rendering,
    stored::{Activity, Assignment, State},
};
use mcfgd_engine::{Fault, Goal, Report, Request, Transitions, store::Store};
use mcfgd_host::Caller;

use self::session::Session;

pub use self::{
    boot::boot,
    node::LocalNode,
    reading::{Preview, overview, preview, status},
    rescue::rescue,
};

/// Makes one attempt at the request, under the lock. While a drain waits it returns; call it again.
pub async fn reconcile(node: &LocalNode, request: &Request<'_>) -> Result<Report, Fault> {
    let (mut session, mut state) = Session::lock(node, request.caller).await?;
    let mut report = Box::pin(mcfgd_engine::reconcile(&mut session, &mut state, request)).await?;
    report.notes.extend(session.notes.take());
    erase::after_reset(
        &mut session,
        &mut state,
        matches!(request.goal, Goal::Reset),
    )?;
    session.end(&state);
    Ok(report)
}

/// Sees a change through that is under way, and starts none.
pub async fn finish(node: &LocalNode) -> Result<(), Fault> {
    let (mut session, mut state) = Session::lock(node, Caller::Command).await?;
    mcfgd_engine::finish(&mut session, &mut state).await?;
    session.end(&state);
    Ok(())
}

/// Changes the state under the lock, and nothing else.
async fn amend<T>(node: &LocalNode, change: impl FnOnce(&mut State) -> T) -> Result<T, Fault> {
    let (mut session, mut state) = Session::lock(node, Caller::Command).await?;
    let result = change(&mut state);
    session.save(&state)?;
    session.migrate(&state);
    Ok(result)
}

/// Suspends all changes but automatic rollbacks. Returns whether they were suspended already.
pub async fn pause(node: &LocalNode) -> Result<bool, Fault> {
    amend(node, |state| std::mem::replace(&mut state.paused, true)).await
}

/// Ends a pause, a rollback's hold and the wait for a person. Returns whether there was any.
pub async fn resume(node: &LocalNode) -> Result<bool, Fault> {
    amend(node, State::resume).await
}

/// Acts on a `cluster retry`, once. One that names this node also ends its pause and its hold, and for that this
/// returns true.
pub(crate) async fn retry(node: &LocalNode, request: &Retry) -> Result<bool, Fault> {
    let (mut session, mut state) = Session::lock(node, Caller::Daemon).await?;
    let is_named = state.retry(request.as_str()) && request.node().is_some();
    if is_named {
        (state.paused, state.hold) = (false, None);
    }
    session.save(&state)?;
    Ok(is_named)
}

/// Removes every earlier revision, and the contents that only they hold. Returns false, and does nothing, while a
/// change is under way.
pub async fn erase_history(node: &LocalNode) -> Result<bool, Fault> {
    let (session, mut state) = Session::lock(node, Caller::Command).await?;
    let is_idle = state.activity == Activity::Idle;
    if is_idle {
        erase::history(&session, &mut state)?;
    }
    Ok(is_idle)
}

/// Keeps what the cluster asks for, so that it outlasts an outage and every command sees it.
pub async fn assign(node: &LocalNode, change: impl FnOnce(&mut Assignment)) -> Result<(), Fault> {
    let store = Store::open(&node.root)?;
    let _lock = store.lock(Caller::Daemon, || {}).await?;
    // State of a newer format must stop this write too.
    let state = store.state()?;
    // One that is damaged is simply replaced.
    let before = store.assignment().ok();
    let mut assignment = before.clone().unwrap_or_default();
    change(&mut assignment);
    // A paused node applies nothing, and may have been reset.
    if state.paused {
        assignment.withhold_secrets();
    }
    if before.as_ref() != Some(&assignment) {
        store.save_assignment(&assignment)?;
    }
    Ok(())
}

/// The rendering that the node was last assigned, if it has all of it.
pub fn assigned_rendering(node: &LocalNode) -> Option<Rendering> {
    let rendering = Store::open(&node.root).ok()?.assignment().ok()?.rendering?;
    (!rendering.lacks_secrets()).then_some(rendering)
}

/// Keeps the fault that stopped the daemon where `status` finds it, until a reconcile gets to its end.
pub fn note_fault(node: &LocalNode, fault: &Fault) -> Result<(), Fault> {
    Ok(Store::open(&node.root)?
        .fallback
        .save_fault(&fault.to_string())?)
}
