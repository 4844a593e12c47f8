//! From a plan to what the driver works with: the proposal that is admitted, and the journal that is run. All pure.

use std::collections::BTreeSet;

use mcfgd_analysis::{
    plan::Plan,
    settings::{Settings, Source},
};
use mcfgd_core::{
    base::Diagnostics,
    model::{Action, Rendering},
    stored::{
        AskedBy, Baseline, Doubt, Health, Journal, Ledger, Now, OnCommit, Record, RecordKind, Sign,
        State, Step,
    },
};
use mcfgd_engine::{
    Goal, Request,
    admit::{Disruption, Proposal, Purpose, RecordLifetime},
};

use super::desired::Desired;

/// A planned change to the real node.
pub struct PlannedChange {
    pub kind: RecordKind,
    pub plan: Plan,
    pub desired: Desired,
    pub found: Diagnostics,
    /// The plan's steps, and those that edit the manifest folder.
    pub steps: Vec<Step>,
}

impl PlannedChange {
    pub fn new(kind: RecordKind, plan: Plan, desired: Desired, found: Diagnostics) -> Self {
        Self {
            kind,
            steps: plan.steps().cloned().collect(),
            plan,
            desired,
            found,
        }
    }
}

/// Whether the records say already all that `plan` would record.
pub fn is_recorded(plan: &Plan, ledger: &Ledger, state: &State, settings: &Settings) -> bool {
    let rendering = &plan.ledger.rendering;
    let empty = Rendering {
        name: rendering.name.clone(),
        role: rendering.role.clone(),
        ..Rendering::default()
    };
    // A new node with no manifests needs no revision. In a cluster it does, as the controller waits to hear of it.
    let is_new = state.current.is_none() && settings.source == Source::Directory;
    plan.ledger == *ledger || (is_new && *rendering == empty)
}

pub fn kind(plan: &Plan, desired: &Desired, ledger: &Ledger, state: &State) -> RecordKind {
    let intent = &desired.intent;
    let asks_nothing_new = intent.edits.is_empty()
        && plan.ledger.rendering == ledger.rendering
        && plan.late.is_empty();
    if intent.reset {
        RecordKind::Reset
    } else if intent.hold.is_some() && intent.hold != state.hold {
        RecordKind::Rollback
    } else if asks_nothing_new {
        RecordKind::Repair
    } else {
        RecordKind::Change
    }
}

pub fn proposal(
    change: &PlannedChange,
    request: &Request,
    ledger: &Ledger,
    state: &State,
    settings: &Settings,
    record: RecordLifetime,
) -> Proposal {
    let PlannedChange { plan, desired, .. } = change;
    let config = &plan.ledger.rendering.name;
    let disruption = if plan.reboots() {
        Disruption::Reboot
    } else if plan.is_disruptive() {
        Disruption::Drain
    } else {
        Disruption::None
    };
    let is_new = *config != ledger.rendering.name || disruption != Disruption::None;
    Proposal {
        config: config.clone(),
        purpose: match request.goal {
            Goal::Repair => Purpose::Repair,
            _ if desired.intent.reset => Purpose::Reset,
            _ => Purpose::Change,
        },
        asker: request.asker(),
        disruption,
        is_assigned: desired.from_cluster && desired.input.as_ref() == Some(config) && is_new,
        changes_nothing: change.steps.is_empty()
            && plan.actions.is_empty()
            && is_recorded(plan, ledger, state, settings),
        intent: desired.intent.clone(),
        from_cluster: desired.from_cluster,
        record,
        limits: desired.limits.clone(),
        costs_pods: plan.waits.first().cloned(),
    }
}

/// The journal of `change` on a running machine.
pub fn journal(change: &PlannedChange, mut baseline: Baseline, now: &Now) -> Journal {
    let plan = &change.plan;
    let mut actions = Vec::new();
    let mut doubts = Vec::new();
    for planned in plan
        .actions
        .iter()
        .filter(|planned| planned.action != Action::Drain)
    {
        match why_left_out(&planned.action, &baseline) {
            Some(why) => doubts.push(why),
            None => actions.push(planned.action.clone()),
        }
    }
    let acted: BTreeSet<_> = actions.iter().filter_map(Action::unit).collect();
    baseline.units.retain(|unit, health| match health {
        Health::Stopped => false,
        Health::Failing => acted.contains(unit.as_str()) || plan.replaced.contains(unit),
        Health::Healthy => true,
    });
    Journal {
        doubts,
        ..bare_journal(change, actions, baseline, now)
    }
}

/// The journal of `change` under `--root`, where only files are written.
pub fn journal_without_actions(change: &PlannedChange, now: &Now) -> Journal {
    let mut journal = bare_journal(change, Vec::new(), Baseline::default(), now);
    if !change.plan.actions.is_empty() {
        journal
            .doubts
            .push(Doubt::new(Sign::Change, "no action is run under --root"));
    }
    journal
}

fn why_left_out(action: &Action, baseline: &Baseline) -> Option<Doubt> {
    let unit = action.unit()?;
    let reason = match (action, baseline.units.get(unit)?) {
        (_, Health::Stopped) => format!("{unit} was stopped, and stays stopped"),
        (Action::Reload(_), Health::Failing) => {
            format!("{unit} is failing, so it cannot be reloaded")
        }
        _ => return None,
    };
    Some(Doubt::new(Sign::UntriedUnit(unit.to_owned()), reason))
}

fn bare_journal(
    change: &PlannedChange,
    actions: Vec<Action>,
    baseline: Baseline,
    now: &Now,
) -> Journal {
    let PlannedChange {
        kind,
        plan,
        desired,
        ..
    } = change;
    let patched = plan.changes.iter().filter(|change| change.claim.patched);
    Journal {
        resets: plan.resets.clone(),
        regenerated: patched.map(|change| change.step.path.clone()).collect(),
        repaired: match kind {
            RecordKind::Repair => change.steps.iter().map(|step| step.path.clone()).collect(),
            _ => Vec::new(),
        },
        asked_by: if *kind != RecordKind::Change || !desired.intent.edits.is_empty() {
            AskedBy::Other
        } else if desired.from_cluster && desired.input.is_some() {
            AskedBy::Cluster
        } else {
            AskedBy::Folder
        },
        on_commit: OnCommit {
            hold: desired.intent.hold.clone(),
            from_cluster: desired.from_cluster,
            ..OnCommit::default()
        },
        ..Journal::new(record(change, now), actions, baseline, now.moment.clone())
    }
}

fn record(change: &PlannedChange, now: &Now) -> Record {
    let plan = &change.plan;
    let paths: BTreeSet<_> = plan
        .changes
        .iter()
        .map(|change| &change.step.path)
        .chain(&plan.late)
        .collect();
    let late = plan
        .late
        .iter()
        .filter_map(|path| plan.ledger.owned.get(path));
    let claims = plan
        .changes
        .iter()
        .map(|change| &change.claim)
        .chain(late.map(|owned| &owned.claim));
    let changed_objects = BTreeSet::from_iter(claims.map(|claim| claim.object.clone()));
    Record {
        objects: plan.ledger.rendering.objects.clone(),
        changed_objects: changed_objects.into_iter().collect(),
        path_count: paths.len(),
        paths: paths
            .into_iter()
            .take(Record::MOST_PATHS)
            .cloned()
            .collect(),
        actions: plan
            .actions
            .iter()
            .map(|planned| planned.action.to_string())
            .collect(),
        disruptive: plan.is_disruptive(),
        ..Record::new(change.kind, &plan.ledger.rendering.name, now.wall)
    }
}
