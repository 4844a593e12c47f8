//! The commands that only read. They take no lock, so each reads again if a change came in between.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use mcfgd_analysis::{
    kubelet::HostKind,
    plan::{self, Mode, Plan},
    settings::Source,
};
use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath},
    model::{MASTER, Origin, WORKER},
    render::Skipped,
    stored::{Assignment, Phase, State},
};
use mcfgd_engine::{
    Fault, Goal, Request,
    admit::{self, Confirmation},
    later::{self, Depth},
    status::{self, Outlook, Sight, Status},
};
use mcfgd_host::{Caller, Snapshot, space};
use tokio::time::{Instant, sleep};

use super::{
    change::{self, PlannedChange},
    desired, host,
    node::LocalNode,
    planner::{self, Planned},
    session::Session,
    workload::scratch_data,
};

const REREAD_PAUSE: Duration = Duration::from_millis(5);
/// How long a reader tries for a moment in which no change is being written.
const PATIENCE: Duration = Duration::from_secs(30);

/// Calls `read` until the state has stayed the same throughout. Every change saves the state before it touches a
/// file and again afterwards, so what `read` saw then belongs together. `read` gives `None` to be called again.
async fn consistently<T>(
    node: &LocalNode,
    read: impl AsyncFn(&mut Session, State) -> Result<Option<T>, Fault>,
) -> Result<Option<T>, Fault> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        let (mut session, state) = Session::unlocked(node)?;
        let result = read(&mut session, state).await;
        if !matches!(result, Ok(None)) && session.is_state_unchanged()? {
            return result;
        }
        sleep(REREAD_PAUSE).await;
    }
    Ok(None)
}

/// What a reconcile would do.
pub struct Preview {
    /// False if `apply` would not even add a revision.
    pub changes: bool,
    pub plan: Option<Plan>,
    pub skipped: Vec<Skipped>,
    pub diagnostics: Diagnostics,
}

impl Preview {
    pub fn refused(diagnostics: Diagnostics) -> Self {
        Self {
            changes: false,
            plan: None,
            skipped: Vec::new(),
            diagnostics,
        }
    }
}

pub async fn preview(node: &LocalNode, request: &Request<'_>) -> Result<Preview, Fault> {
    let preview = consistently(node, async |session, state| {
        preview_once(session, state, request).await
    })
    .await?;
    let busy =
        Diagnostic::error("no plan can be made while a change is being written").help("try again");
    Ok(preview.unwrap_or_else(|| Preview::refused(busy.into())))
}

async fn preview_once(
    session: &mut Session<'_>,
    mut state: State,
    request: &Request<'_>,
) -> Result<Option<Preview>, Fault> {
    let mut diagnostics = Diagnostics::default();
    if let Some(journal) = state.journal() {
        if journal.phase == Phase::Write && session.store.is_locked()? {
            return Ok(None);
        }
        // The disk has the change's files by now, and they are no drift.
        if !journal.is_rollback() {
            session.ledger = session.store.ledger(journal.record.revision.as_ref())?;
        }
        let warning = Diagnostic::warning("a change is under way, so this plan may not last");
        diagnostics.push(warning.help("see `mcfgd status`"));
    } else if state.paused {
        let warning = Diagnostic::warning("mcfgd is paused on this node");
        diagnostics.push(warning.help("`mcfgd resume` lets changes through"));
    }
    let Planned {
        desired,
        plan,
        found,
    } = planner::plan_request(session, &mut state, request).await?;
    let Some(plan) = plan else {
        diagnostics.extend(found);
        return Ok(Some(Preview {
            skipped: desired.skipped,
            ..Preview::refused(diagnostics)
        }));
    };
    let kind = change::kind(&plan, &desired, &session.ledger, &state);
    let change = PlannedChange::new(kind, plan, desired, found);
    let refusal = admit::forgetful(&state, &host::proposal(session, &state, &change, request));
    let refusal = refusal.or_else(|| change.plan.waits.first().cloned());
    let PlannedChange {
        plan,
        desired,
        found,
        ..
    } = change;
    diagnostics.extend(found);
    if let Some(refusal) = refusal {
        diagnostics.push(refusal);
        return Ok(Some(Preview::refused(diagnostics)));
    }
    diagnostics.extend(scratch_data(session.node, &plan).await);
    let is_recorded = change::is_recorded(&plan, &session.ledger, &state, &session.node.settings);
    Ok(Some(Preview {
        changes: plan.does_something() || !is_recorded,
        plan: Some(plan),
        skipped: desired.skipped,
        diagnostics,
    }))
}

pub async fn status(node: &LocalNode) -> Result<Status, Fault> {
    if let Some(status) = consistently(node, async |session, state| {
        look(session, state).await.map(Some)
    })
    .await?
    {
        return Ok(status);
    }
    // Changes follow each other without a break, so only the records are told.
    let (session, state) = Session::unlocked(node)?;
    project(&session, state, None, None)
}

async fn look(session: &mut Session<'_>, mut state: State) -> Result<Status, Fault> {
    // In the middle of a change the disk is between two revisions, so comparing it with either would mislead.
    if state.journal().is_some() {
        return project(session, state, None, None);
    }
    match outlook(session, &mut state).await {
        Ok(outlook) => project(session, state, Some(outlook), None),
        Err(fault) if fault.needs_a_person() => Err(fault),
        Err(fault) => project(session, state, None, Some(fault.to_string())),
    }
}

/// What the daemon would make of the node now.
async fn outlook(session: &mut Session<'_>, state: &mut State) -> Result<Outlook, Fault> {
    later::recheck(session, state, Depth::Passive).await?;
    let request = Request::new(Goal::Source, Caller::Daemon);
    let Planned {
        mut desired,
        mut plan,
        mut found,
    } = planner::plan_request(session, state, &request).await?;
    let (ledger, settings) = (&session.ledger, &session.node.settings);

    let mut pending = None;
    if let Some(planned) = plan {
        let has_files = planned.ledger.rendering.name == ledger.rendering.name
            || change::is_recorded(&planned, ledger, state, settings);
        // The first boot writes the files, and leaves their Reboot for later.
        let is_applied = has_files && !planned.is_disruptive();
        let kind = change::kind(&planned, &desired, ledger, state);
        let change = PlannedChange::new(kind, planned, desired, found);
        let proposal = host::proposal(session, state, &change, &request);
        (plan, desired, found) = (Some(change.plan), change.desired, change.found);
        let admission = admit::admit(
            state,
            &proposal,
            &Confirmation::NotAsked,
            settings,
            &session.now(),
        );
        pending = (!is_applied).then_some(status::Pending {
            config: proposal.config,
            admission,
        });
    }
    let actions = plan
        .iter()
        .flat_map(|plan| &plan.actions)
        .map(|planned| planned.action.clone())
        .collect();
    // With no plan for what is desired, the applied rendering still shows drift.
    let plan = match plan {
        Some(plan) => Some(plan),
        None => {
            let repair = planner::repair(session, state, &request);
            let ignored = &mut Diagnostics::default();
            planner::plan(
                session,
                state,
                &ledger.rendering,
                Mode::Normal,
                repair,
                ignored,
            )
            .await?
        }
    };
    let has_no_objects = desired
        .rendering
        .as_ref()
        .is_some_and(|rendering| rendering.objects.is_empty());
    let is_new_and_empty = state.current.is_none() && has_no_objects;
    Ok(Outlook {
        config: if is_new_and_empty {
            None
        } else {
            desired.input
        },
        pending,
        actions,
        plan,
        skipped: desired.skipped,
        found,
    })
}

fn project(
    session: &Session,
    mut state: State,
    outlook: Option<Outlook>,
    fault: Option<String>,
) -> Result<Status, Fault> {
    let node = session.node;
    let assignment: Option<Assignment> = match node.settings.source {
        Source::Cluster => Some(session.store.assignment()?),
        Source::Directory => None,
    };
    let role = desired::role(session, &mut state);
    let kubelet = session.look().kubelet;
    Ok(status::project(Sight {
        state: &state,
        ledger: &session.ledger,
        settings: &node.settings,
        has_settings_errors: node.settings_errors.has_errors(),
        is_live: node.root.is_live(),
        is_in_cluster: node.cluster().is_some(),
        now: session.now(),
        role,
        outlook,
        assignment,
        fault: fault.or(session.store.fallback.fault()?),
        full_disks: full_disks(session, &state),
        host: HostKind::of(&kubelet),
        snippets: kubelet.snippets(),
    }))
}

/// Looks at the state folder, at the folders of the managed paths, and at those of the last change.
fn full_disks(session: &Session, state: &State) -> Vec<HostPath> {
    let last = state
        .journal()
        .map(|journal| &journal.record)
        .or(state.history.last());
    let paths = session
        .ledger
        .owned
        .keys()
        .chain(last.into_iter().flat_map(|record| &record.paths));
    let folders: BTreeSet<_> = paths.map(HostPath::parent).collect();
    space::full(
        &session.node.root,
        [session.store.folder()].into_iter().chain(&folders),
    )
}

/// What the commands that print manifests or the kubelet's configuration need of the state.
pub struct Overview {
    pub role: String,
    /// By physical path.
    pub managed: BTreeMap<HostPath, Origin>,
    /// Those that come from a Secret.
    pub secrets: BTreeSet<HostPath>,
    /// Why the state could not be read, as when the user is not root. The node then counts as a new one.
    pub unread: Option<Diagnostic>,
}

pub fn overview(node: &LocalNode) -> Overview {
    match Session::unlocked(node) {
        Ok((session, mut state)) => {
            let ledger = &session.ledger;
            let owned = ledger.owned.iter();
            let secrets = owned
                .clone()
                .filter(|(_, owned)| ledger.rendering.is_secret(&owned.claim.declared));
            Overview {
                secrets: secrets.map(|(path, _)| path.clone()).collect(),
                role: desired::role(&session, &mut state),
                managed: owned
                    .map(|(path, owned)| (path.clone(), owned.claim.object.clone().into()))
                    .collect(),
                unread: None,
            }
        }
        Err(fault) => Overview {
            role: role_of_new_node(node),
            managed: BTreeMap::new(),
            secrets: BTreeSet::new(),
            unread: Some(fault.describe()),
        },
    }
}

fn role_of_new_node(node: &LocalNode) -> String {
    if let Some(role) = node.role.as_ref().or(node.settings.role.as_ref()) {
        return role.clone();
    }
    let disk = Snapshot::new(&node.root);
    let is_master = plan::runs_control_plane(&disk, &node.kubelet_in(&disk));
    if is_master { MASTER } else { WORKER }.to_owned()
}
