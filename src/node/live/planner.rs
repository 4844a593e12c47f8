//! Finds out what the pure planner needs to know of the node, and has it make the plan.

use std::collections::{BTreeMap, BTreeSet};

use mcfgd_analysis::{
    plan::{self, Cause, Context, Mode, PathChange, Plan, Repair},
    runtime::containerd_binary,
};
use mcfgd_core::{
    base::{Diagnostics, HostPath},
    model::{Censor, Rendering},
    stored::{Intent, RecordKind, State},
};
use mcfgd_engine::{Fault, Goal, Request, Undoing, admit::Asker};
use mcfgd_host::{
    Caller, RunningKernel,
    checkers::{self, Freshness},
    facts,
};

use super::{
    change::{self, PlannedChange},
    desired::{self, Desired},
    folder,
    session::Session,
    signs,
    workload::{kubelet_facts, scratch_data},
};

/// What a request comes to on the node as it is.
pub struct Planned {
    pub desired: Desired,
    /// `None` if `found` has an error, or there is nothing to go by.
    pub plan: Option<Plan>,
    pub found: Diagnostics,
}

/// How one plan is to be made.
struct Terms {
    mode: Mode,
    repair: Repair,
    failed_units: BTreeSet<String>,
    was_accepted: bool,
    goes_back: bool,
    freshness: Freshness,
}

/// The change that `request` comes to, or else what stands in its way.
pub async fn plan_change(
    session: &Session<'_>,
    state: &mut State,
    request: &Request<'_>,
) -> Result<Result<PlannedChange, Diagnostics>, Fault> {
    let mut planned = plan_request(session, state, request).await?;
    if let Some(plan) = &planned.plan
        && keep_edits(session, state, plan, request).await?
    {
        planned = plan_request(session, state, request).await?;
    }
    let Planned {
        desired,
        plan,
        found,
    } = planned;
    let Some(plan) = plan else {
        return Ok(Err(found));
    };
    let drift = plan.drift.iter();
    state.drifted = drift
        .filter_map(|drift| Some((drift.path.clone(), drift.found.clone()?)))
        .collect();
    let is_edited = |path: &HostPath| {
        plan.drift.iter().any(|drift| drift.path == *path)
            || plan.steps().any(|step| step.path == *path)
    };
    state.kept_edits.retain(is_edited);

    let kind = change::kind(&plan, &desired, &session.ledger, state);
    let mut change = PlannedChange::new(kind, plan, desired, found);
    if request.asker() == Asker::Person {
        change
            .found
            .extend(scratch_data(session.node, &change.plan).await);
    }
    match folder::steps(
        &session.node.root,
        &change.desired.intent.edits,
        &change.steps,
    ) {
        Ok(edits) => change.steps.extend(edits),
        Err(refusal) => {
            session.check_reads()?;
            change.found.push(refusal);
            return Ok(Err(change.found));
        }
    }
    Ok(Ok(change))
}

/// An edit that is found on a broken node may be a person's cure for it. Returns whether `plan` would overwrite one.
async fn keep_edits(
    session: &Session<'_>,
    state: &mut State,
    plan: &Plan,
    request: &Request<'_>,
) -> Result<bool, Fault> {
    let is_known_broken = state.proof.broken().is_some();
    let is_edit = |change: &&PathChange| match change.cause {
        Cause::Drift => true,
        // The rewrite itself takes the pod away for a while. If the patch does harm, its gate fails and the edit stays.
        Cause::Renewed if change.is_patched_pod => is_known_broken,
        Cause::Renewed => change.claim.patched,
        Cause::Desired | Cause::Resized => false,
    };
    let edited = Vec::from_iter(
        plan.changes
            .iter()
            .filter(is_edit)
            .map(|change| change.step.path.clone()),
    );
    if edited.is_empty() || is_forced(request) || !session.node.root.is_live() {
        return Ok(false);
    }
    let is_broken = is_known_broken || signs::is_broken(session.node, plan).await?;
    if is_broken {
        state.kept_edits.extend(edited);
    }
    Ok(is_broken)
}

/// Whether a person has asked for the files to be as mcfgd has them.
fn is_forced(request: &Request) -> bool {
    request.repair || matches!(request.goal, Goal::Revision(_))
}

pub async fn plan_undo(
    session: &Session<'_>,
    state: &State,
    undoing: &Undoing,
) -> Result<Result<PlannedChange, Diagnostics>, Fault> {
    let terms = Terms {
        mode: Mode::Undo,
        repair: Repair::default(),
        failed_units: undoing.units.clone(),
        goes_back: true,
        was_accepted: true,
        freshness: Freshness::Reuse,
    };
    let mut found = Diagnostics::default();
    let desired = Desired::own(state, None, Intent::default());
    Ok(
        match plan_on(session, state, &undoing.rendering, terms, &mut found).await? {
            Some(plan) => Ok(PlannedChange::new(RecordKind::Undo, plan, desired, found)),
            None => Err(found),
        },
    )
}

pub async fn plan_request(
    session: &Session<'_>,
    state: &mut State,
    request: &Request<'_>,
) -> Result<Planned, Fault> {
    let mut found = Diagnostics::default();
    session.node.root.forget_fault();
    let desired =
        desired::desired(session, state, &request.goal, request.caller, &mut found).await?;
    session.check_reads()?;
    let plan = match &desired.rendering {
        Some(rendering) => {
            let repair = repair(session, state, request);
            let terms = Terms {
                mode: Mode::Normal,
                repair,
                failed_units: BTreeSet::new(),
                was_accepted: was_accepted(session, state, &desired, rendering),
                goes_back: desired.intent.reset || desired.intent.rollback_to.is_some(),
                freshness: match request.asker() {
                    Asker::Person => Freshness::AskAgain,
                    Asker::Daemon | Asker::WaitingCommand => Freshness::Reuse,
                },
            };
            plan_on(session, state, rendering, terms, &mut found).await?
        }
        None => None,
    };
    session.forget_look();
    Ok(Planned {
        desired,
        plan,
        found,
    })
}

/// Whether `rendering` is an earlier revision, or the verified one of a pool which the node joins.
fn was_accepted(
    session: &Session,
    state: &State,
    desired: &Desired,
    rendering: &Rendering,
) -> bool {
    let is_in_pool = state.from_cluster
        && state.current.is_some()
        && session.ledger.rendering.role == rendering.role;
    desired.intent.hold.is_some() || (desired.is_proven && !is_in_pool)
}

/// Which drift `request` puts right.
pub fn repair(session: &Session, state: &State, request: &Request) -> Repair {
    let mut except = match request.caller {
        Caller::Daemon => state.repairs.contested(session.now().wall),
        Caller::Command => BTreeSet::new(),
    };
    if !is_forced(request) {
        except.extend(state.kept_edits.iter().cloned());
    }
    Repair {
        drift: is_forced(request) || session.node.settings.repairs_drift,
        except,
    }
}

/// Plans a rendering that the node has had. `None` if `found` has an error, or gains one.
pub async fn plan(
    session: &Session<'_>,
    state: &State,
    rendering: &Rendering,
    mode: Mode,
    repair: Repair,
    found: &mut Diagnostics,
) -> Result<Option<Plan>, Fault> {
    let terms = Terms {
        mode,
        repair,
        failed_units: BTreeSet::new(),
        was_accepted: true,
        goes_back: true,
        freshness: Freshness::Reuse,
    };
    plan_on(session, state, rendering, terms, found).await
}

/// No finding that comes from here quotes the value of a Secret.
async fn plan_on(
    session: &Session<'_>,
    state: &State,
    rendering: &Rendering,
    terms: Terms,
    found: &mut Diagnostics,
) -> Result<Option<Plan>, Fault> {
    let mut plan = plan_uncensored(session, state, rendering, terms, found).await?;
    let censor = Censor::of([rendering, &session.ledger.rendering]);
    *found = censor.diagnostics(std::mem::take(found));
    if let Some(plan) = &mut plan {
        plan.standing = censor.diagnostics(std::mem::take(&mut plan.standing));
        for harm in &mut plan.waits {
            *harm = censor.diagnostic(harm.clone());
        }
    }
    Ok(plan)
}

async fn plan_uncensored(
    session: &Session<'_>,
    state: &State,
    rendering: &Rendering,
    terms: Terms,
    found: &mut Diagnostics,
) -> Result<Option<Plan>, Fault> {
    let Terms {
        mode,
        repair,
        failed_units,
        was_accepted,
        goes_back,
        freshness,
    } = terms;
    let node = session.node;
    let rules = &node.settings.kubelet;
    if found.has_errors() {
        // Against the node, half a rendering would show errors that are not there.
        let mut more = Diagnostics::default();
        plan::validate(
            rendering,
            &plan::Assumptions {
                rules: rules.clone(),
                in_use: vec![&session.ledger.rendering],
                ..Default::default()
            },
            &mut more,
        );
        found.extend(more.errors().cloned());
        return Ok(None);
    }
    node.root.forget_fault();
    let look = session.look();
    let kernel = RunningKernel::of(&node.root);
    let context = Context {
        disk: &look.disk,
        kubelet: &look.kubelet,
        ledger: &session.ledger,
        owner: facts::owner(),
        now: &session.now().moment,
        live: node.root.is_live(),
        kernel: kernel.as_ref().map(|kernel| kernel as _),
        was_accepted,
        goes_back,
        rules,
        mode,
        failed_units: &failed_units,
        drifted: &state.drifted,
        repair,
    };
    let draft = plan::draft(&context, rendering, found);
    let mut units = BTreeMap::new();
    if node.root.is_live() {
        for name in draft.units_in_question() {
            let unit = node.systemd.unit(&name).await?;
            units.insert(name, unit.facts);
        }
    }
    let mut facts = kubelet_facts(node, &draft, mode).await;
    if node.root.is_live()
        && draft.concerns_containerd()
        && let Some(binary) = containerd_binary(&look.disk)
    {
        facts.containerd = facts::containerd_release(&binary).await;
    }
    let program_checks = draft.program_checks(found);
    let plan = draft.complete(&facts, &units, found);
    // A checker would only repeat an error that has been found already.
    if plan.is_ok() && !found.has_errors() {
        for check in &program_checks {
            found.extend(checkers::check(check, freshness).await);
        }
    }
    // What looks like an error in the input may only be a read that failed.
    session.check_reads()?;
    match plan {
        Ok(plan) if !found.has_errors() => Ok(Some(plan)),
        Ok(_) => Ok(None),
        Err(error) => {
            found.push(error);
            Ok(None)
        }
    }
}
