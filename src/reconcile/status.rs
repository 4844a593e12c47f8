//! The node's state, worked out afresh from the records, the source and the disk. It takes no lock.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{Fault, Goal, Node, Request, work::Work};
use crate::{
    api::Blocker,
    base::{Diagnostic, Diagnostics, HostPath, text},
    host::{Holder, Snapshot},
    kubelet,
    model::{NodeState, Policies},
    plan::{Cause, Drift, Mode, Plan},
    render::Skipped,
    settings::Source,
    store::{Ending, Journal, Phase, Record, Store},
};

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
    pub node_disruption_policy_status: Value,
    pub rollbacks: u64,
    pub diagnostics: Diagnostics,
    /// The gate could not confirm the last change. What awaits the kubelet's next start does not count.
    #[serde(skip)]
    pub has_doubts: bool,
    /// The desired rendering was refused or rolled back, or a rollback left the node unwell.
    #[serde(skip)]
    pub failed: bool,
    /// The kubelet's invocation whose successor is to be judged.
    #[serde(skip)]
    pub awaited_start: Option<String>,
    /// Whether time alone may change anything.
    #[serde(skip)]
    pub is_waiting: bool,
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
        let (reason, policies) = (fault.to_string(), Policies::default().status());
        Self {
            state: NodeState::Degraded,
            reasons: vec![reason.clone()],
            reason,
            node_disruption_policy_status: policies,
            diagnostics: fault.into(),
            ..Self::default()
        }
    }
}

/// What is to be said of the node, each with the state that it puts the node in.
#[derive(Default)]
struct Findings {
    list: Vec<(NodeState, String)>,
    failed: bool,
}

impl Findings {
    fn add(&mut self, state: NodeState, reason: impl ToString) {
        self.list.push((state, reason.to_string()));
    }

    /// For what a rendering is to blame for, as against the host.
    fn fail(&mut self, reason: impl ToString) {
        self.failed = true;
        self.add(NodeState::Degraded, reason);
    }

    fn worst_first(mut self) -> (NodeState, Vec<String>) {
        self.list.sort_by_key(|(state, _)| {
            [NodeState::Degraded, NodeState::Working]
                .iter()
                .position(|s| s == state)
                .unwrap_or(2)
        });
        (
            self.list
                .first()
                .map_or(NodeState::Done, |(state, _)| *state),
            self.list.into_iter().map(|(_, reason)| reason).collect(),
        )
    }
}

pub async fn status(node: &Node) -> Result<Status, Fault> {
    let mut work = Work::open(node, Store::open(&node.root)?)?;
    let (mut findings, mut found, mut pending) =
        (Findings::default(), Diagnostics::default(), Vec::new());
    let (mut drift, mut skipped) = (Vec::new(), Vec::new());
    let desired = if let Some(journal) = &work.state.journal {
        // The disk is between two revisions, so comparing it with either would mislead.
        findings.add(NodeState::Working, describe(journal));
        let done = if let Phase::Act(index) = journal.phase {
            index
        } else {
            0
        };
        pending.extend(
            journal
                .actions
                .iter()
                .skip(done)
                .filter(|_| journal.phase != Phase::Verify)
                .map(ToString::to_string),
        );
        Some(journal.record.config.clone())
    } else {
        work.recheck_units().await?;
        let request = Request {
            by: Holder::Daemon,
            ..Request::by_command(Goal::Source)
        };
        let desire = work.desire(&request.goal, request.by, &mut found)?;
        let mut plan = None;
        if let Some(rendering) = &desire.rendering {
            plan = work
                .plan(rendering, Mode::Normal, work.repair(&request), &mut found)
                .await;
        }
        for fault in found.errors() {
            let in_settings = node.settings_faults.errors().any(|known| known == fault);
            if in_settings {
                findings.add(NodeState::Degraded, fault)
            } else {
                findings.fail(fault)
            }
        }
        if let Some(plan) = &plan {
            pending.extend(
                plan.actions
                    .iter()
                    .filter(|_| node.root.is_live())
                    .map(|planned| planned.action.to_string()),
            );
            work.assess_change(plan, &mut findings);
        } else {
            plan = work
                .plan(
                    &work.ledger.rendering,
                    Mode::Normal,
                    work.repair(&request),
                    &mut Diagnostics::default(),
                )
                .await;
        }
        drift = plan
            .map(|plan| work.assess_host(&plan, &mut findings))
            .unwrap_or_default();
        skipped = desire.skipped;
        let is_nothing = work.state.current.is_none()
            && desire
                .rendering
                .as_ref()
                .is_some_and(|r| r.objects.is_empty());
        desire.input.filter(|_| !is_nothing)
    };
    let assigned = work.assess_cluster(&mut findings)?;
    work.assess_records(&mut findings);

    let failed = findings.failed;
    let (state, reasons) = findings.worst_first();
    let role = work.role();
    let Work {
        state: stored,
        ledger,
        ..
    } = &work;
    let is_current =
        |record: &&Record| record.revision.is_some() && record.revision == stored.current;
    let doubts_current = stored
        .history
        .iter()
        .find(is_current)
        .is_some_and(|record| record.result == Ending::Unverified);
    let has_doubts = (doubts_current && !stored.unverified.is_empty())
        || stored.stuck.is_some()
        || stored.journal.is_some();
    let retries = stored
        .failure
        .as_ref()
        .is_some_and(|failure| failure.retry_after.is_some());
    Ok(Status {
        state,
        verified: stored.is_verified(),
        reason: reasons.join("; "),
        reasons,
        current_config: stored
            .current
            .as_ref()
            .map(|_| ledger.rendering.name.clone()),
        desired_config: assigned.or(desired),
        revision: stored.current.as_ref().map(|current| current.number),
        role,
        paused: stored.paused,
        held_at: stored.hold.as_ref().map(|hold| hold.revision.number),
        objects: ledger.rendering.objects.clone(),
        skipped,
        files: work.files(&drift),
        unmanaged_snippets: work.unmanaged_snippets(),
        pending_actions: pending,
        blocking_pods: stored
            .drain
            .iter()
            .flat_map(|drain| drain.blockers.clone())
            .collect(),
        node_disruption_policy_status: ledger.rendering.policies.status(),
        rollbacks: stored.rollbacks,
        diagnostics: found,
        awaited_start: stored
            .ungated
            .as_ref()
            .map(|ungated| ungated.invocation.clone()),
        is_waiting: has_doubts
            || retries
            || stored.cordoned
            || !stored.contested(Timestamp::now()).is_empty(),
        has_doubts,
        failed,
        drift,
    })
}

fn describe(journal: &Journal) -> String {
    let phase = match journal.phase {
        Phase::Write => "writing files",
        Phase::Act(_) => "running actions",
        Phase::Reboot => "rebooting",
        Phase::Verify => "checking health",
    };
    let doing = match &journal.back {
        Some(setback) => format!(
            "rolling {} back, since {}",
            journal.record.config, setback.cause
        ),
        None => format!("applying {}", journal.record.config),
    };
    format!("{doing}: {phase}; if it was interrupted, the daemon or `mcfgd apply` carries on")
}

impl Work<'_> {
    /// How the desired rendering stands.
    fn assess_change(&self, plan: &Plan, findings: &mut Findings) {
        let name = &plan.ledger.rendering.name;
        let is_applied = *name == self.ledger.rendering.name || self.is_recorded(plan);
        match (&self.state.drain, self.reason_to_hold(plan)) {
            (Some(_), None) => {}
            _ if is_applied => {}
            (_, Some(reason))
                if self
                    .state
                    .failure
                    .as_ref()
                    .is_some_and(|failure| failure.config == *name) =>
            {
                findings.fail(reason);
            }
            (_, Some(reason)) => findings.add(NodeState::Working, reason),
            (_, None) if self.state.paused => {
                findings.add(NodeState::Done, format!("{name} is not applied"))
            }
            (_, None) => findings.add(
                NodeState::Working,
                format!("{name} is not applied yet; the daemon or `mcfgd apply` does that"),
            ),
        }
    }

    /// What the host has done to the applied files.
    fn assess_host(&self, plan: &Plan, findings: &mut Findings) -> Vec<Drift> {
        plan.standing
            .errors()
            .for_each(|fault| findings.add(NodeState::Degraded, fault));
        let repairs = plan
            .changes
            .iter()
            .filter(|change| change.cause != Cause::Desired)
            .map(|change| change.as_drift());
        let drift: Vec<_> = plan.drift.iter().cloned().chain(repairs).collect();
        let contested = self.state.contested(Timestamp::now());
        let mut by_remark = BTreeMap::<_, Vec<_>>::new();
        for Drift {
            path, difference, ..
        } in &drift
        {
            let remark = match () {
                () if contested.contains(path) => {
                    "something keeps rewriting it, or its repair failed, so repairs are paused for some minutes"
                }
                () if !self.node.settings.repairs_drift
                    && !self.node.settings_faults.has_errors() =>
                {
                    "`drift: report` leaves it; `mcfgd apply --repair` restores it"
                }
                () => "not repaired yet",
            };
            by_remark
                .entry(remark)
                .or_default()
                .push(format!("{path} ({difference})"));
        }
        for (remark, paths) in by_remark {
            findings.add(
                NodeState::Degraded,
                format!("drift in {}: {remark}", text::list(paths)),
            );
        }
        drift
    }

    /// Returns the name of the rendering that the cluster asks for.
    fn assess_cluster(&self, findings: &mut Findings) -> Result<Option<String>, Fault> {
        if self.node.settings.source != Source::Cluster {
            return Ok(None);
        }
        let assignment = self.store.assignment()?;
        let name = assignment
            .invalid
            .map(|(name, _)| name)
            .or(assignment.rendering.map(|rendering| rendering.name));
        if let Some(cause) = assignment.unreachable {
            findings.add(
                NodeState::Done,
                format!("keeping the configuration while the API server is away: {cause}"),
            );
        } else if name.is_none() {
            findings.add(
                NodeState::Done,
                "the cluster has assigned no rendering to this node yet",
            );
        }
        Ok(name)
    }

    fn assess_records(&self, findings: &mut Findings) {
        let state = &self.state;
        state
            .stuck
            .iter()
            .for_each(|stuck| findings.fail(format!("needs a person: {}", stuck.cause)));
        if let Some(drain) = &state.drain {
            findings.add(
                NodeState::Working,
                format!("draining since {:.0}", drain.started),
            );
            drain
                .trouble
                .iter()
                .for_each(|trouble| findings.add(NodeState::Working, trouble));
            drain
                .blockers
                .iter()
                .for_each(|blocker| findings.add(NodeState::Working, blocker));
        }
        if state.cordoned && state.drain.is_none() && state.journal.is_none() {
            findings.add(NodeState::Working, "the node has yet to be uncordoned");
        }
        if state.paused {
            findings.add(NodeState::Done, "paused until `mcfgd resume`");
        }
        if let Some(hold) = &state.hold {
            let number = hold.revision.number;
            findings.add(
                NodeState::Done,
                format!("held at revision {number} until the input changes or `mcfgd resume`"),
            );
        }
        state.unverified.iter().for_each(|doubt| {
            findings.add(
                NodeState::Done,
                format!("applied but not verified: {}", doubt.note),
            )
        });
        if let Some(ungated) = &state.ungated {
            let paths = text::list(ungated.undo.keys());
            findings.add(
                NodeState::Done,
                format!("not active, nor verified, until the kubelet next starts: {paths}"),
            );
        }
        if !self.ledger.inactive.is_empty() {
            let paths = text::list(self.ledger.inactive.keys());
            findings.add(
                NodeState::Done,
                format!("written with no policy, so perhaps not active: {paths}"),
            );
        }
    }

    fn files(&self, drift: &[Drift]) -> Vec<FileStatus> {
        let drifted: std::collections::BTreeSet<_> =
            drift.iter().map(|drift| &drift.path).collect();
        let file = |(path, owned): (&HostPath, &crate::plan::Owned)| FileStatus {
            path: path.clone(),
            object: owned.claim.object.clone(),
            mode: format!("{:04o}", owned.placed.mode),
            replaces_original: owned.original.is_some(),
            state: match () {
                () if drifted.contains(path) => FileState::Drifted,
                () if self.ledger.inactive.contains_key(path) => FileState::NoPolicy,
                () if !self.node.root.is_live() && owned.policy.is_none() => FileState::NoPolicy,
                () => FileState::Applied,
            },
        };
        self.ledger.owned.iter().map(file).collect()
    }

    fn unmanaged_snippets(&self) -> Vec<HostPath> {
        let mut snippets = kubelet::inspect(&Snapshot::new(&self.node.root)).snippets();
        snippets.retain(|path| !self.ledger.owned.contains_key(path));
        snippets
    }
}
