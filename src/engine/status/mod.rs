//! How the node stands. [`project`] is pure, and `status`, the metrics and the Node's annotations all come from it.

mod findings;
mod unloaded;
mod without_effect;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use mcfgd_analysis::{
    kubelet::HostKind,
    plan::{Drift, Plan, policy_for},
    settings::Settings,
};
use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath},
    model::{Action, NodeReport, NodeState, Policies, Unloaded, Waiting, WithoutEffect},
    render::Skipped,
    stored::{Assignment, Blocker, Ledger, Now, Owned, Record, State},
};
use serde::Serialize;
use serde_json::Value;

use super::{admit::Admission, state::Verification};
use crate::state::Transitions;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub state: NodeState,
    pub verified: bool,
    /// `reasons` on one line.
    pub reason: String,
    pub reasons: Vec<String>,
    /// The signs that the gate of the last change had to leave out.
    pub not_checked: Vec<String>,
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
    /// The desired rendering is to blame: it was refused or rolled back.
    #[serde(skip)]
    failed: bool,
    #[serde(skip)]
    refused: bool,
    #[serde(skip)]
    waiting: Option<Waiting>,
    #[serde(skip)]
    without_effect: WithoutEffect,
    #[serde(skip)]
    unloaded: Vec<Unloaded>,
    #[serde(skip)]
    sources: Option<Arc<BTreeSet<String>>>,
    #[serde(skip)]
    retried: Option<String>,
    #[serde(skip)]
    judged_soak: Option<String>,
    #[serde(skip)]
    pub history: Vec<Record>,
    #[serde(skip)]
    pub boot: String,
    /// Each unit whose next start files wait for, with its present invocation.
    #[serde(skip)]
    pub awaited_starts: Vec<(String, String)>,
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
    /// Its policy has yet to run.
    Pending,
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
            unloaded: self.unloaded.clone(),
            sources: self.sources.clone(),
            retried: self.retried.clone(),
            failed: self.failed,
            refused: self.refused,
            reason: self.reason.clone(),
            waiting: self.waiting.clone(),
            judged_soak: self.judged_soak.clone(),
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

impl Sight<'_> {
    fn is_awaited(&self, path: &HostPath) -> bool {
        let owned = self.ledger.owned.get(path);
        owned.is_some_and(|owned| self.state.proof.awaits(&owned.claim.declared))
    }

    /// Whether the file was written with no policy, and may not be active. A snippet is once the kubelet has started.
    fn lacks_policy(&self, path: &HostPath) -> bool {
        self.ledger.inactive.contains_key(path)
            && !self.awaits_policy(path)
            && (self.is_awaited(path) || !self.snippets.contains(path))
    }

    /// Whether the file was written at a boot, which left its policy for later.
    fn awaits_policy(&self, path: &HostPath) -> bool {
        let policies = &self.ledger.rendering.policies;
        let owned = self.ledger.owned.get(path);
        self.ledger.inactive.contains_key(path)
            && owned.is_some_and(|owned| policy_for(policies, path, &owned.claim).is_some())
    }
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

pub fn project(sight: Sight) -> Status {
    let Sight { state, ledger, .. } = sight;
    let findings = findings::assess(&sight);
    let node_state = findings.state();
    let drift = findings.drift;
    let reasons = [findings.degraded, findings.working, findings.remarks].concat();
    let verification = state.verification();
    let last_gated = state
        .history
        .iter()
        .rfind(|record| record.was_applied() && record.path_count > 0);
    let mut status = Status {
        state: node_state,
        verified: verification == Verification::Complete,
        reason: reasons.join("; "),
        reasons,
        not_checked: last_gated
            .map(|record| record.not_checked.clone())
            .unwrap_or_default(),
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
        judged_soak: state.proof.judged_soak().cloned(),
        without_effect: without_effect::by_object(&sight),
        unloaded: unloaded::files(state, ledger),
        // What came from the node's own folder owes nothing to the cluster's objects.
        sources: Some(Arc::new(if state.from_cluster {
            ledger.rendering.sources()
        } else {
            BTreeSet::new()
        })),
        retried: state.retried.clone(),
        history: state.history.clone(),
        boot: sight.now.moment.boot.clone(),
        awaited_starts: (state.proof.awaited().into_iter())
            .flat_map(|awaited| &awaited.readers)
            .map(|(unit, reader)| (unit.clone(), reader.start.invocation.clone()))
            .collect(),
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
        let invalid = assignment.invalid.as_ref();
        invalid.map(|it| it.name.clone()).or(assignment.config())
    });
    let under_way = sight.state.journal().map(|journal| &journal.record.config);
    let planned = sight
        .outlook
        .as_ref()
        .and_then(|outlook| outlook.config.as_ref());
    assigned.or(under_way.or(planned).cloned())
}

fn pending_actions(sight: &Sight) -> Vec<String> {
    let actions = match (sight.state.journal(), &sight.outlook) {
        (Some(journal), _) => journal.todo.as_slice(),
        (None, Some(outlook)) if sight.is_live => &outlook.actions,
        _ => &[],
    };
    actions.iter().map(ToString::to_string).collect()
}

fn files(sight: &Sight, drift: &[Drift]) -> Vec<FileStatus> {
    let drifted: BTreeSet<_> = drift.iter().map(|drift| &drift.path).collect();
    let file = |path: &HostPath, owned: &Owned| {
        // Under `--root` nothing is noted as inactive, since no action is ever run.
        let is_inactive = sight.lacks_policy(path) || (!sight.is_live && owned.policy.is_none());
        let state = if drifted.contains(path) {
            FileState::Drifted
        } else if sight.awaits_policy(path) {
            FileState::Pending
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
    let owned = sight.ledger.owned.iter();
    owned.map(|(path, owned)| file(path, owned)).collect()
}
