//! The reasons that `status` gives, and the state that they add up to.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use mcfgd_analysis::plan::{Cause, Drift};
use mcfgd_core::{
    base::{Diagnostic, HostPath, text},
    model::{NodeState, Waiting},
    stored::{Activity, Awaited, Blame, Journal, Ledger, Phase, Reader, State},
};

use super::{Outlook, Pending, Sight};
use crate::admit::{Admission, Why};

/// How soon the daemon looks again at something that time may settle, such as a unit that was failing.
const RECHECK: Duration = Duration::from_secs(15);
const NODE_RECHECK: Duration = Duration::from_mins(1);

/// What is to be said of the node, each with the state that it puts the node in.
#[derive(Default)]
pub struct Findings {
    pub degraded: Vec<String>,
    pub working: Vec<String>,
    pub remarks: Vec<String>,
    pub drift: Vec<Drift>,
    pub failed: bool,
    pub refused: bool,
    pub waiting: Option<Waiting>,
    pub recheck_in: Option<Duration>,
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

    pub fn state(&self) -> NodeState {
        if !self.degraded.is_empty() {
            NodeState::Degraded
        } else if !self.working.is_empty() {
            NodeState::Working
        } else {
            NodeState::Done
        }
    }
}

pub fn assess(sight: &Sight) -> Findings {
    let mut findings = Findings::default();
    if let Some(outlook) = &sight.outlook {
        assess_input(sight, outlook, &mut findings);
        findings.drift = assess_files(sight, outlook, &mut findings);
    }
    assess_activity(sight.state, &mut findings);
    assess_cluster(sight, &mut findings);
    assess_records(sight, &mut findings);
    assess_host(sight, &mut findings);
    findings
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
    if !contested.is_empty() || !plan.waits.is_empty() {
        findings.recheck_within(RECHECK);
    }
    if outlook.pending.is_none() {
        let waits = plan.waits.iter();
        findings
            .remarks
            .extend(waits.map(|harm| Why::Pods(harm.to_string()).to_string()));
    }
    let mut by_remark = BTreeMap::<_, Vec<_>>::new();
    for Drift {
        path, difference, ..
    } in &drift
    {
        let remark = if sight.state.kept_edits.contains(path) {
            "the node may need this edit, so it stays; correct the object, or restore the file with `mcfgd apply --repair`"
        } else if contested.contains(path) {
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
    let proof = &state.proof;
    if let Some(broken) = proof.broken() {
        // Whether the rendering is to blame is said with its rollback.
        findings
            .degraded
            .push(format!("needs a person: {}", broken.cause));
    }
    // Nothing tells when a supervisor starts its kubelet again, or when more pods arrive.
    let needs_looks = |reader: &Reader| reader.start.process.is_some() || reader.leaves_less_room;
    let mut readers = proof
        .awaited()
        .into_iter()
        .flat_map(|awaited| awaited.readers.values());
    if !proof.open_signs().is_empty() || readers.any(needs_looks) {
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
    for doubt in proof.doubts() {
        remarks.push(format!("applied but not verified: {}", doubt.reason));
    }
    if let Some(awaited) = proof.awaited() {
        remarks.extend(describe_awaited(awaited, ledger));
    }
    let inactive = ledger.owned.keys().filter(|path| sight.lacks_policy(path));
    let inactive = text::list(inactive);
    if !inactive.is_empty() {
        remarks.push(format!(
            "written with no policy, so perhaps not active: {inactive}"
        ));
    }
}

/// One sentence for each set of files, with all the units that wait for it.
fn describe_awaited(awaited: &Awaited, ledger: &Ledger) -> Vec<String> {
    let describe = |path: &HostPath| match ledger.rendering.entries.get(path) {
        Some(_) => path.to_string(),
        None => format!("the removal of {path}"),
    };
    let mut units = BTreeMap::<_, Vec<_>>::new();
    for (unit, reader) in &awaited.readers {
        let is_kubelet = unit == awaited.baseline.kubelet_unit();
        units
            .entry(&reader.paths)
            .or_default()
            .push(if is_kubelet { "the kubelet" } else { unit });
    }
    let sentence = |(paths, units): (&BTreeSet<_>, Vec<_>)| {
        let start = if units.len() == 1 { "starts" } else { "start" };
        let paths = text::list(paths.iter().map(describe));
        format!(
            "not active, nor verified, until {} next {start}: {paths}",
            text::list(units)
        )
    };
    units.into_iter().map(sentence).collect()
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
