//! How the node stands. [`project`] is pure, and `status`, the metrics and the Node's annotations all come from it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{
    admit::{Admission, Why},
    state::Verification,
    without_effect,
};
use crate::{
    api::Blocker,
    base::{Diagnostic, Diagnostics, HostPath, text},
    host::Now,
    kubelet::HostKind,
    model::{Action, NodeReport, NodeState, Policies, Waiting, WithoutEffect},
    plan::{Cause, Drift, Ledger, Owned, Plan},
    render::Skipped,
    settings::Settings,
    store::{Activity, Assignment, Blame, Deferred, Journal, Phase, Record, State},
};

/// How soon the daemon looks again at something that time may settle, such as a unit that was failing.
const RECHECK: Duration = Duration::from_secs(15);
const NODE_RECHECK: Duration = Duration::from_mins(1);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub state: NodeState,
    pub verified: bool,
    /// `reasons` on one line.
    pub reason: String,
    pub reasons: Vec<String>,
    pub current_config: Option<String>,
    pub desired_config: Option<String>,
    pub revision: Option<u64>,
    pub role: String,
    /// `None` on a machine with no kubelet.
    pub host: Option<HostKind>,
    pub paused: bool,
    /// The revision that `rollback` holds the node on.
    pub held_at: Option<u64>,
    pub objects: Vec<String>,
    pub skipped: Vec<Skipped>,
    pub files: Vec<FileStatus>,
    pub drift: Vec<Drift>,
    pub unmanaged_snippets: Vec<HostPath>,
    pub pending_actions: Vec<String>,
    pub blocking_pods: Vec<Blocker>,
    /// When the maintenance window opens that a change waits for.
    pub next_window: Option<Timestamp>,
    pub node_disruption_policy_status: Value,
    pub rollbacks: u64,
    pub diagnostics: Diagnostics,
    #[serde(skip)]
    verification: Verification,
    /// The desired rendering is to blame: it was refused or rolled back, or its rollback left the node unhealthy.
    #[serde(skip)]
    failed: bool,
    #[serde(skip)]
    refused: bool,
    #[serde(skip)]
    waiting: Option<Waiting>,
    #[serde(skip)]
    without_effect: WithoutEffect,
    #[serde(skip)]
    pub history: Vec<Record>,
    #[serde(skip)]
    pub boot: String,
    /// The kubelet's invocation, if files wait for the next one.
    #[serde(skip)]
    pub awaited_start: Option<String>,
    /// Set while a retry or a recheck is pending, so that the daemon must look again even if nothing happens.
    #[serde(skip)]
    pub recheck_in: Option<Duration>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FileStatus {
    pub path: HostPath,
    pub object: String,
    pub mode: String,
    pub replaces_original: bool,
    pub state: FileState,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum FileState {
    Applied,
    /// Written, with nothing done to make it take effect.
    NoPolicy,
    Drifted,
}

impl Status {
    /// Of a node whose state cannot be read.
    pub fn unknown(fault: Diagnostic) -> Self {
        let reason = fault.to_string();
        Self {
            state: NodeState::Degraded,
            reasons: vec![reason.clone()],
            reason,
            node_disruption_policy_status: Policies::default().status(),
            diagnostics: fault.into(),
            ..Self::default()
        }
    }

    /// The part that goes on the Node, and into the daemon's log and status line.
    pub fn report(&self) -> NodeReport {
        NodeReport {
            current: self.current_config.clone(),
            attempted: self.desired_config.clone(),
            state: self.state,
            verified: self.verified,
            passed: self.verification != Verification::Missing,
            failed: self.failed,
            refused: self.refused,
            reason: self.reason.clone(),
            waiting: self.waiting.clone(),
            without_effect: self.without_effect.clone(),
            ..NodeReport::default()
        }
    }
}

/// All that was seen of the node.
pub struct Sight<'a> {
    pub state: &'a State,
    pub ledger: &'a Ledger,
    pub settings: &'a Settings,
    pub has_settings_errors: bool,
    pub is_live: bool,
    pub is_in_cluster: bool,
    pub now: Now,
    pub role: String,
    /// `None` in the middle of a change, or if the host failed.
    pub outlook: Option<Outlook>,
    /// `None` unless the node takes its objects from the cluster.
    pub assignment: Option<Assignment>,
    /// A fault of the host that stopped this look, or the daemon's last reconcile.
    pub fault: Option<String>,
    /// A folder on each full file system.
    pub full_disks: Vec<HostPath>,
    pub host: Option<HostKind>,
    pub snippets: Vec<HostPath>,
}

/// How the desired rendering compares with the node.
pub struct Outlook {
    pub config: Option<String>,
    /// `None` if it is applied.
    pub pending: Option<Pending>,
    pub actions: Vec<Action>,
    /// For the desired rendering, or else for the applied one.
    pub plan: Option<Plan>,
    pub skipped: Vec<Skipped>,
    pub found: Diagnostics,
}

pub struct Pending {
    pub config: String,
    pub admission: Admission,
}

/// What is to be said of the node, each with the state that it puts the node in.
#[derive(Default)]
struct Findings {
    degraded: Vec<String>,
    working: Vec<String>,
    remarks: Vec<String>,
    failed: bool,
    refused: bool,
    waiting: Option<Waiting>,
    recheck_in: Option<Duration>,
}

impl Findings {
    /// For what the desired rendering is to blame for, as against the host.
    fn fail(&mut self, reason: impl ToString) {
        self.failed = true;
        self.degraded.push(reason.to_string());
    }

    fn refuse(&mut self, error: &Diagnostic) {
        self.refused = true;
        self.fail(error);
    }

    fn recheck_within(&mut self, wait: Duration) {
        self.recheck_in = Some(self.recheck_in.map_or(wait, |earlier| earlier.min(wait)));
    }

    fn state(&self) -> NodeState {
        if !self.degraded.is_empty() {
            NodeState::Degraded
        } else if !self.working.is_empty() {
            NodeState::Working
        } else {
            NodeState::Done
        }
    }
}

pub fn project(sight: Sight) -> Status {
    let Sight { state, ledger, .. } = sight;
    let mut findings = Findings::default();
    let mut drift = Vec::new();
    if let Some(outlook) = &sight.outlook {
        assess_input(&sight, outlook, &mut findings);
        drift = assess_files(&sight, outlook, &mut findings);
    }
    assess_activity(state, &mut findings);
    assess_cluster(&sight, &mut findings);
    assess_records(&sight, &mut findings);
    assess_host(&sight, &mut findings);

    let node_state = findings.state();
    let reasons = [findings.degraded, findings.working, findings.remarks].concat();
    let verification = state.verification();
    let mut status = Status {
        state: node_state,
        verified: verification == Verification::Complete,
        reason: reasons.join("; "),
        reasons,
        current_config: state
            .current
            .is_some()
            .then(|| ledger.rendering.name.clone()),
        desired_config: desired_config(&sight),
        revision: state.current.as_ref().map(|current| current.number),
        host: sight.host.clone(),
        paused: state.paused,
        held_at: state.hold.as_ref().map(|hold| hold.revision.number),
        objects: ledger.rendering.objects.clone(),
        files: files(&sight, &drift),
        drift,
        pending_actions: pending_actions(&sight),
        blocking_pods: state
            .drain()
            .map(|drain| drain.blockers.clone())
            .unwrap_or_default(),
        node_disruption_policy_status: ledger.rendering.policies.status(),
        rollbacks: state.rollbacks,
        verification,
        failed: findings.failed,
        refused: findings.refused,
        next_window: match &findings.waiting {
            Some(Waiting::Window(closed)) => closed.opens,
            _ => None,
        },
        waiting: findings.waiting,
        without_effect: without_effect::by_object(
            state,
            ledger,
            sight.outlook.as_ref().map(|outlook| &outlook.found),
            &sight.snippets,
        ),
        history: state.history.clone(),
        boot: sight.now.moment.boot.clone(),
        awaited_start: state
            .deferred
            .as_ref()
            .map(|deferred| deferred.invocation.clone()),
        recheck_in: findings.recheck_in,
        unmanaged_snippets: sight
            .snippets
            .into_iter()
            .filter(|path| !ledger.owned.contains_key(path))
            .collect(),
        role: sight.role,
        ..Status::default()
    };
    if let Some(outlook) = sight.outlook {
        status.skipped = outlook.skipped;
        status.diagnostics = outlook.found;
    }
    status
}

fn desired_config(sight: &Sight) -> Option<String> {
    let assigned = sight.assignment.as_ref().and_then(|assignment| {
        let invalid = assignment.invalid.as_ref().map(|invalid| &invalid.name);
        invalid.or(assignment
            .rendering
            .as_ref()
            .map(|rendering| &rendering.name))
    });
    let under_way = sight.state.journal().map(|journal| &journal.record.config);
    let planned = sight
        .outlook
        .as_ref()
        .and_then(|outlook| outlook.config.as_ref());
    assigned.or(under_way).or(planned).cloned()
}

fn pending_actions(sight: &Sight) -> Vec<String> {
    let actions = match (sight.state.journal(), &sight.outlook) {
        (Some(journal), _) => journal.todo.as_slice(),
        (None, Some(outlook)) if sight.is_live => &outlook.actions,
        _ => &[],
    };
    actions.iter().map(ToString::to_string).collect()
}

/// How the desired rendering stands.
fn assess_input(sight: &Sight, outlook: &Outlook, findings: &mut Findings) {
    for error in outlook.found.errors() {
        // With an error in the node's own settings, nothing can be held against the objects.
        if sight.has_settings_errors {
            findings.degraded.push(error.to_string())
        } else {
            findings.refuse(error)
        }
    }
    let Some(Pending { config, admission }) = &outlook.pending else {
        return;
    };
    let (why, until) = match admission {
        Admission::Wait { why, until } => (why, until),
        Admission::Refuse(refusal) => return findings.fail(refusal),
        _ if sight.state.drain().is_some() => return,
        _ => {
            findings.working.push(format!(
                "{config} is not applied yet; the daemon or `mcfgd apply` does that"
            ));
            return findings.recheck_within(RECHECK);
        }
    };
    match why {
        Why::Paused => findings.remarks.push(format!("{config} is not applied")),
        Why::RolledBack {
            blame: Blame::Change,
            ..
        } => {
            findings.fail(why);
            findings
                .degraded
                .extend(describe_suspects(sight.state, config));
        }
        Why::RolledBack { .. } | Why::Retry { .. } => findings.degraded.push(why.to_string()),
        _ => findings.working.push(why.to_string()),
    }
    findings.waiting = match why {
        Why::OutsideWindow(closed) => Some(Waiting::Window(closed.clone())),
        Why::PoolPaused => Some(Waiting::Pool),
        _ => None,
    };
    if let Some(until) = until {
        findings.recheck_within(sight.now.until(until));
    }
}

/// What a rendering that was rolled back had changed.
fn describe_suspects(state: &State, config: &str) -> Option<String> {
    let record = state
        .history
        .iter()
        .rfind(|record| record.config == config)?;
    let paths = text::list(&record.paths);
    let objects = text::list(&record.changed_objects);
    (!objects.is_empty()).then(|| format!("it changed {paths}, from {objects}"))
}

/// What the host has done to the applied files. Returns their drift.
fn assess_files(sight: &Sight, outlook: &Outlook, findings: &mut Findings) -> Vec<Drift> {
    let Some(plan) = &outlook.plan else {
        return Vec::new();
    };
    findings
        .degraded
        .extend(plan.standing.errors().map(ToString::to_string));
    for change in plan
        .changes
        .iter()
        .filter(|change| change.cause == Cause::Resized)
    {
        findings.working.push(format!(
            "the node's size changed, so the next reconcile writes {} anew",
            change.step.path
        ));
    }
    let repairs = plan
        .changes
        .iter()
        .filter(|change| matches!(change.cause, Cause::Drift | Cause::Renewed));
    let drift: Vec<_> = plan
        .drift
        .iter()
        .cloned()
        .chain(repairs.map(|change| change.as_drift()))
        .collect();
    let contested = sight.state.repairs.contested(sight.now.wall);
    if !contested.is_empty() {
        findings.recheck_within(RECHECK);
    }
    let mut by_remark = BTreeMap::<_, Vec<_>>::new();
    for Drift {
        path, difference, ..
    } in &drift
    {
        let remark = if contested.contains(path) {
            "something keeps rewriting it, or its repair failed, so repairs are paused for some minutes"
        } else if !sight.settings.repairs_drift && !sight.has_settings_errors {
            "`drift: report` leaves it; `mcfgd apply --repair` restores it"
        } else {
            "not repaired yet"
        };
        by_remark
            .entry(remark)
            .or_default()
            .push(format!("{path} ({difference})"));
    }
    for (remark, paths) in by_remark {
        findings
            .degraded
            .push(format!("drift in {}: {remark}", text::list(paths)));
    }
    drift
}

fn assess_activity(state: &State, findings: &mut Findings) {
    match &state.activity {
        Activity::Idle => return,
        Activity::Applying(journal) => findings.working.push(describe(journal)),
        Activity::Uncordoning => findings
            .working
            .push("the node has yet to be uncordoned".to_owned()),
        Activity::Draining(_) => {}
    }
    if let Some(drain) = state.drain() {
        findings
            .working
            .push(format!("draining since {:.0}", drain.started));
        findings.working.extend(drain.trouble.clone());
        findings
            .working
            .extend(drain.blockers.iter().map(ToString::to_string));
    }
    findings.recheck_within(RECHECK);
}

fn describe(journal: &Journal) -> String {
    let config = &journal.record.config;
    let doing = match journal.rollback() {
        Some(rollback) => format!("rolling {config} back, since {}", rollback.failure.cause),
        None => format!("applying {config}"),
    };
    let phase = match journal.phase {
        Phase::Write => "writing files",
        Phase::Act => "running actions",
        Phase::Reboot => "rebooting",
        Phase::Verify => "checking health",
    };
    if let Some(inhibitor) = &journal.inhibitor {
        return format!("{doing}: {inhibitor}");
    }
    format!("{doing}: {phase}; if it was interrupted, the daemon or `mcfgd apply` carries on")
}

fn assess_cluster(sight: &Sight, findings: &mut Findings) {
    let Some(assignment) = &sight.assignment else {
        return;
    };
    if let Some(cause) = &assignment.unreachable {
        findings.remarks.push(format!(
            "keeping the configuration while the API server is away: {cause}"
        ));
    } else if assignment.invalid.is_none() && assignment.rendering.is_none() {
        findings
            .remarks
            .push("the cluster has assigned no rendering to this node yet".to_owned());
    }
}

fn assess_records(sight: &Sight, findings: &mut Findings) {
    let Sight { state, ledger, .. } = sight;
    if let Some(unhealthy) = &state.unhealthy {
        findings.fail(format!("needs a person: {}", unhealthy.cause));
    }
    if state.unhealthy.is_some() || !state.unverified.is_empty() {
        findings.recheck_within(RECHECK);
    }
    let remarks = &mut findings.remarks;
    if state.paused {
        remarks.push(Why::Paused.to_string());
    }
    if let Some(hold) = &state.hold {
        let number = hold.revision.number;
        remarks.push(format!(
            "held at revision {number} until the input changes or `mcfgd resume`"
        ));
    }
    for unverified in &state.unverified {
        remarks.push(format!("applied but not verified: {}", unverified.note));
    }
    if let Some(deferred) = &state.deferred {
        remarks.push(describe_deferred(deferred, ledger));
    }
    let inactive = Vec::from_iter(
        ledger
            .inactive
            .keys()
            .filter(|path| ledger.owned.contains_key(*path)),
    );
    if !inactive.is_empty() {
        remarks.push(format!(
            "written with no policy, so perhaps not active: {}",
            text::list(inactive)
        ));
    }
}

fn describe_deferred(deferred: &Deferred, ledger: &Ledger) -> String {
    let describe = |path: &HostPath| match ledger.rendering.entries.get(path) {
        Some(_) => path.to_string(),
        None => format!("the removal of {path}"),
    };
    let paths = text::list(deferred.undo.keys().map(describe));
    format!("not active, nor verified, until the kubelet next starts: {paths}")
}

/// Faults of the host. No object is blamed for them.
fn assess_host(sight: &Sight, findings: &mut Findings) {
    if let Some(fault) = &sight.fault {
        findings.degraded.push(fault.clone());
        findings.recheck_within(RECHECK);
    }
    // The API server was away, and the Node may have a cordon that the state knows nothing of.
    if sight.is_in_cluster && sight.state.node_checked_in.as_ref() != Some(&sight.now.moment.boot) {
        findings.recheck_within(NODE_RECHECK);
    }
    for folder in &sight.full_disks {
        findings.remarks.push(format!(
            "the disk is full: the file system of {folder} has no free space"
        ));
    }
}

fn files(sight: &Sight, drift: &[Drift]) -> Vec<FileStatus> {
    let drifted: BTreeSet<_> = drift.iter().map(|drift| &drift.path).collect();
    let file = |(path, owned): (&HostPath, &Owned)| {
        // Under `--root` nothing is noted as inactive, since no action is ever run.
        let is_inactive =
            sight.ledger.inactive.contains_key(path) || (!sight.is_live && owned.policy.is_none());
        let state = if drifted.contains(path) {
            FileState::Drifted
        } else if is_inactive {
            FileState::NoPolicy
        } else {
            FileState::Applied
        };
        FileStatus {
            path: path.clone(),
            object: owned.claim.object.clone(),
            mode: format!("{:04o}", owned.placed.mode),
            replaces_original: owned.original.is_some(),
            state,
        }
    };
    sight.ledger.owned.iter().map(file).collect()
}
