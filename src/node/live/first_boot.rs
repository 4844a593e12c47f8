//! The first boot of an image that has manifests. Their files are written before the kubelet starts, so that the node
//! joins with them. Of their policies only a Reboot is left for the daemon, and waits for approval.

use std::collections::BTreeSet;

use mcfgd_analysis::{
    plan::{Mode, Plan, Repair},
    settings::{OWN_UNIT, Source},
};
use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath, Tree},
    model::Action,
    stored::{Baseline, Health, RecordKind, State},
};
use mcfgd_engine::{Event, Fault, Goal, Request, admit, driver};
use mcfgd_host::systemd::{Job, JobEnd, RunState};

use super::{
    awaited,
    change::{self, PlannedChange},
    host,
    node::LocalNode,
    planner,
    session::Session,
};

/// They start after mcfgd-boot.service, as the kubelet does.
const RUNTIMES: [&str; 2] = ["containerd.service", "crio.service"];

/// Whether mcfgd has never changed the node, and its kubelet has never run.
pub fn is_due(session: &Session, state: &State) -> bool {
    if state.last_revision > 0 || state.paused || session.node.settings.source != Source::Directory
    {
        return false;
    }
    let look = session.look();
    let tree: &dyn Tree = &look.disk;
    // A kubeconfig would not tell: some platforms write theirs early in the boot.
    let pods = look.kubelet.root_dir().join("pods");
    look.kubelet.exists() && matches!(tree.target_kind(&pods), Ok(None))
}

/// Returns the paths written. Manifests that are refused are left to the daemon, which says why.
pub async fn write(
    session: &mut Session<'_>,
    state: &mut State,
    found: &mut Diagnostics,
) -> Result<Vec<HostPath>, Fault> {
    let Some(change) = plan(session, state, found).await? else {
        return Ok(Vec::new());
    };
    let is_live = session.node.root.is_live();
    let mut journal = change::journal(&change, Baseline::default(), &session.now());
    if is_live {
        let readers = readers(session.node, &change.plan).await?;
        journal.on_commit.awaited = awaited::after(session, state, &change.plan, &readers).await?;
    }
    state.boot = Some(session.now().moment.boot);
    driver::apply(session, state, journal, &change).await?;
    if is_live {
        catch_up(session.node, &change.plan, found).await?;
    }
    Ok(change.steps.into_iter().map(|step| step.path).collect())
}

async fn plan(
    session: &Session<'_>,
    state: &mut State,
    found: &mut Diagnostics,
) -> Result<Option<PlannedChange>, Fault> {
    // A plan for a boot checks nothing, since it usually writes only what was accepted before.
    let request = Request::by_command(Goal::Source);
    let Ok(checked) = planner::plan_change(session, state, &request).await? else {
        return Ok(None);
    };
    if admit::forgetful(state, &host::proposal(session, state, &checked, &request)).is_some() {
        return Ok(None);
    }
    let rendering = &checked.plan.ledger.rendering;
    let mode = Mode::Boot { was_whole: false };
    let plan = planner::plan(session, state, rendering, mode, Repair::default(), found).await?;
    let Some(mut plan) = plan.filter(Plan::does_something) else {
        return Ok(None);
    };
    // There is no pod to drain, and each unit starts or is restarted with its files.
    for change in &plan.changes {
        let policy = change.policy.as_ref();
        if policy.is_some_and(|policy| !policy.actions.contains(&Action::Reboot)) {
            plan.ledger.inactive.remove(&change.step.path);
        }
    }
    Ok(Some(PlannedChange::new(
        RecordKind::Boot,
        plan,
        checked.desired,
        found.clone(),
    )))
}

/// What the policies ask of each unit.
fn asked(plan: &Plan) -> impl Iterator<Item = &Action> {
    let policies = plan.changes.iter().flat_map(|change| &change.policy);
    policies.flat_map(|policy| &policy.actions)
}

/// The units whose next start is checked. One that fails then has its files taken back.
async fn readers(node: &LocalNode, plan: &Plan) -> Result<Baseline, Fault> {
    let mut baseline = Baseline {
        kubelet_unit: Some(plan.kubelet_unit.clone()),
        ..Baseline::default()
    };
    let restarted = asked(plan).filter(|action| matches!(action, Action::Restart(_)));
    for name in restarted.filter_map(Action::unit).chain(RUNTIMES) {
        // Nothing says that a unit which is neither running nor about to start will ever run here.
        if node.systemd.unit(name).await?.state != RunState::Stopped {
            baseline.units.insert(name.to_owned(), Health::Stopped);
        }
    }
    // Until the node has joined, a kubelet that fails says nothing of its files.
    baseline
        .units
        .insert(plan.kubelet_unit.clone(), Health::Failing);
    Ok(baseline)
}

/// Restarts or reloads the units that started before their files were there, such as systemd-sysctl.
async fn catch_up(node: &LocalNode, plan: &Plan, found: &mut Diagnostics) -> Result<(), Fault> {
    node.systemd.daemon_reload().await?;
    let mut done = BTreeSet::new();
    for action in asked(plan) {
        let (job, name) = match action {
            Action::Restart(name) => (Job::Restart, name.as_str()),
            Action::Reload(name) => (Job::Reload, name.as_str()),
            _ => continue,
        };
        // A job for one of these would wait for this very step to end.
        let starts_later =
            [OWN_UNIT, &plan.kubelet_unit].contains(&name) || RUNTIMES.contains(&name);
        if starts_later || !done.insert(action.to_string()) {
            continue;
        }
        let unit = node.systemd.unit(name).await?;
        if unit.facts.started == 0 || unit.state == RunState::Stopped {
            continue;
        }
        node.tell(Event::Doing(&format!(
            "{name} has started already: {action}"
        )));
        let end = node.systemd.run(job, name, node.settings.start_timeout);
        if end.await? != JobEnd::Done {
            let failed = Diagnostic::warning(format!("{action} failed"));
            found.push(failed.help(format!("see `systemctl status {name}`")));
        }
    }
    Ok(())
}
