//! From a goal to the rendering that the node should have.

use mcfgd_analysis::{
    plan,
    settings::{self, Source},
};
use mcfgd_core::{
    base::{Content, Diagnostic, Diagnostics, HostPath, text},
    model::{DisruptionLimits, MASTER, Premise, Rendering, WORKER, split_config_name},
    render::{self, Skipped},
    stored::{Assignment, Claim, Hold, Intent, InvalidRendering, Ledger, Record, State},
};
use mcfgd_engine::{Edit, Fault, Goal};
use mcfgd_host::Caller;

use super::{folder, session::Session, values};

#[derive(Default)]
pub struct Desired {
    /// `None` while there is nothing to go by.
    pub rendering: Option<Rendering>,
    /// The name of what the manifests or the cluster ask for, which a hold overrules.
    pub input: Option<String>,
    pub skipped: Vec<Skipped>,
    pub intent: Intent,
    pub from_cluster: bool,
    /// The assignment has passed on a canary.
    pub is_proven: bool,
    /// As the cluster last gave them.
    pub limits: DisruptionLimits,
}

impl Desired {
    /// What does not come from the manifests or the cluster.
    pub fn own(state: &State, rendering: Option<Rendering>, intent: Intent) -> Self {
        Self {
            rendering,
            intent,
            from_cluster: state.from_cluster,
            ..Self::default()
        }
    }
}

/// Asks for nothing new: a hold stays.
pub fn standing_intent(state: &State) -> Intent {
    Intent {
        hold: state.hold.clone(),
        ..Intent::default()
    }
}

/// If `found` gains an error, the rendering is only good for finding more.
pub async fn desired(
    session: &Session<'_>,
    state: &mut State,
    goal: &Goal,
    caller: Caller,
    found: &mut Diagnostics,
) -> Result<Desired, Fault> {
    let intent = state
        .drain()
        .map_or_else(|| standing_intent(state), |drain| drain.intent.clone());
    match goal {
        Goal::Repair => {
            let applied = state
                .current
                .is_some()
                .then(|| session.ledger.rendering.clone());
            Ok(Desired::own(state, applied, standing_intent(state)))
        }
        Goal::Reset => Ok(nothing(session, state, found)),
        Goal::Source | Goal::Follow { .. } if intent.reset => Ok(nothing(session, state, found)),
        Goal::Revision(number) => earlier_revision(session, state, *number, caller, found).await,
        Goal::Edit(edit) => {
            // An edit says what is wanted now, even if it leaves the folder as it was, so it ends a hold.
            let intent = Intent {
                edits: intent.edits,
                ..Intent::default()
            };
            source(session, state, Some(edit), intent, caller, found).await
        }
        Goal::Source | Goal::Follow { .. } => {
            let desired = source_or_hold(session, state, intent, caller, found).await?;
            if let (Some(hold), Goal::Source, Caller::Command) =
                (&desired.intent.hold, goal, caller)
                && !found.has_errors()
            {
                let held = format!(
                    "a rollback holds the node at revision {}",
                    hold.revision.number
                );
                found.push(
                    Diagnostic::warning(held).help("change the manifests, or run `mcfgd resume`"),
                );
            }
            Ok(desired)
        }
    }
}

fn nothing(session: &Session, state: &mut State, found: &mut Diagnostics) -> Desired {
    let rendering = render::merge(&[], &[], &role(session, state), &mut Diagnostics::default());
    Desired::own(
        state,
        Some(rendering),
        Intent {
            reset: true,
            edits: folder::without_secrets(&session.node.root, found),
            ..Intent::default()
        },
    )
}

/// In a cluster, the pool's name.
pub fn role(session: &Session, state: &mut State) -> String {
    find_role(session, state, &mut Diagnostics::default())
}

fn find_role(session: &Session, state: &mut State, found: &mut Diagnostics) -> String {
    let node = session.node;
    let applied = &session.ledger.rendering.role;
    let is_in_pool =
        node.settings.source == Source::Cluster && state.from_cluster && !applied.is_empty();
    let pool = is_in_pool.then_some(applied);
    if let Some(role) = node.role.as_ref().or(pool).or(node.settings.role.as_ref()) {
        return role.clone();
    }
    // Once seen it stays so, since the pod's manifest is away for a moment during an upgrade.
    if !state.master {
        let look = session.look();
        let runs_control_plane = plan::runs_control_plane(&look.disk, &look.kubelet);
        // Earlier releases took a supervised server for a worker. A new role must not take its files away.
        let stays_worker = runs_control_plane
            && look.kubelet.is_supervised()
            && applied == WORKER
            && !session.ledger.rendering.objects.is_empty()
            && would_lose_objects(session);
        if stays_worker {
            let cause = "this server keeps the role `worker`, since as `master` it would lose some of its objects";
            let remedy = format!(
                "give those objects no role label, or set `role` in {}",
                settings::FILE
            );
            found.push(Diagnostic::warning(cause).help(remedy));
        }
        state.master = runs_control_plane && !stays_worker;
        session.keep_for_plan(look);
    }
    if state.master { MASTER } else { WORKER }.to_owned()
}

/// Whether the folder has an applied object that is only for workers. If it cannot be read, it may.
fn would_lose_objects(session: &Session) -> bool {
    let mut found = Diagnostics::default();
    let (objects, _) = folder::objects(
        &session.node.root,
        &session.ledger,
        &mut Default::default(),
        None,
        &mut found,
    );
    let skipped = render::render(&objects, MASTER, &mut found).skipped;
    let applied = &session.ledger.rendering.objects;
    found.has_errors() || skipped.iter().any(|object| applied.contains(&object.name))
}

async fn earlier_revision(
    session: &Session<'_>,
    state: &mut State,
    number: Option<u64>,
    caller: Caller,
    found: &mut Diagnostics,
) -> Result<Desired, Fault> {
    // Errors in the manifests do not matter here: they may be the reason for going back.
    let input = source(
        session,
        state,
        None,
        Intent::default(),
        caller,
        &mut Diagnostics::default(),
    )
    .await?
    .input;
    let Some(Record {
        revision: Some(revision),
        config,
        ..
    }) = find_record(state, &session.ledger, number).cloned()
    else {
        let wanted = match number {
            Some(number) => format!("no applied revision {number}"),
            None => "no earlier configuration".to_owned(),
        };
        let remedy =
            "`mcfgd history` lists the revisions; `mcfgd reset` goes back to the node's own files";
        found.push(Diagnostic::error(format!("the history has {wanted}")).help(remedy));
        return Ok(Desired::default());
    };
    let rendering = session.store.ledger(Some(&revision))?.rendering;
    let rollback_to = Some(config.clone());
    let hold = (input.as_ref() != Some(&config)).then_some(Hold {
        revision,
        config,
        input,
    });
    Ok(Desired::own(
        state,
        Some(rendering),
        Intent {
            hold,
            rollback_to,
            ..Intent::default()
        },
    ))
}

fn find_record<'a>(state: &'a State, ledger: &Ledger, number: Option<u64>) -> Option<&'a Record> {
    let mut applied = state
        .history
        .iter()
        .rev()
        .filter(|record| record.was_applied() && record.revision.is_some());
    if number.is_some() {
        return applied.find(|record| record.number() == number);
    }
    // From a hold, go further back rather than forward.
    let held_at = state.hold.as_ref().map(|hold| hold.revision.number);
    applied.find(|record| {
        record.config != ledger.rendering.name && (held_at.is_none() || record.number() < held_at)
    })
}

/// The hold's revision for as long as the input is the same as when the hold began.
async fn source_or_hold(
    session: &Session<'_>,
    state: &mut State,
    intent: Intent,
    caller: Caller,
    found: &mut Diagnostics,
) -> Result<Desired, Fault> {
    // Errors in the manifests may be the very reason for the rollback that the node is draining for.
    let drains_for_rollback = intent.hold.is_some() && intent.hold != state.hold;
    let mut ignored = Diagnostics::default();
    let errors = if drains_for_rollback {
        &mut ignored
    } else {
        &mut *found
    };
    let mut desired = source(session, state, None, intent, caller, errors).await?;
    desired.intent.hold.take_if(|hold| {
        desired
            .input
            .as_ref()
            .is_some_and(|input| !is_input_of(hold, input))
    });
    match &desired.intent.hold {
        None => {}
        Some(_) if found.has_errors() => {}
        Some(hold) if hold.config == session.ledger.rendering.name => {
            desired.rendering = Some(session.ledger.rendering.clone());
        }
        Some(hold) => {
            desired.rendering = Some(session.store.ledger(Some(&hold.revision))?.rendering)
        }
    }
    Ok(desired)
}

/// A command and the daemon may fill in other values, and that must not end a hold.
fn is_input_of(hold: &Hold, input: &str) -> bool {
    let rendering = |config| split_config_name(config).0;
    hold.input.as_deref().map(rendering) == Some(rendering(input))
}

/// What the manifest folder or the cluster asks for.
async fn source(
    session: &Session<'_>,
    state: &mut State,
    edit: Option<&Edit>,
    intent: Intent,
    caller: Caller,
    found: &mut Diagnostics,
) -> Result<Desired, Fault> {
    found.extend(session.node.settings_errors.clone());
    let mut desired = Desired {
        intent,
        ..Desired::default()
    };
    if session.node.settings.source == Source::Cluster {
        if edit.is_some() {
            let cause = format!(
                "this node takes its objects from the cluster (`source: cluster` in {})",
                settings::FILE
            );
            found.push(Diagnostic::error(cause).help("use `kubectl apply` and `kubectl delete`"));
        }
        found.extend(ignored_manifests(session));
        let assignment = session.store.assignment()?;
        desired.limits = assignment.limits.clone();
        desired.is_proven = assignment.is_proven;
        desired.rendering = assigned(assignment, session, state, caller, found);
        desired.from_cluster = true;
    } else {
        let rendered = from_folder(session, state, edit, &mut desired.intent, caller, found).await;
        desired.rendering = Some(rendered.rendering);
        desired.skipped = rendered.skipped;
    }
    if !found.has_errors() {
        desired.input = desired
            .rendering
            .as_ref()
            .map(|rendering| rendering.name.clone());
    }
    Ok(desired)
}

fn ignored_manifests(session: &Session) -> Option<Diagnostic> {
    let path = HostPath::clean(settings::MANIFESTS);
    let folder = mcfgd_host::read_folder(&session.node.root, &path, &mut Diagnostics::default());
    (!folder.files.is_empty()).then(|| {
        Diagnostic::warning(format!(
            "the manifests in {path} are ignored, as this node has `source: cluster`"
        ))
        .help("apply them to the cluster with kubectl, and remove them here")
    })
}

async fn from_folder(
    session: &Session<'_>,
    state: &mut State,
    edit: Option<&Edit>,
    intent: &mut Intent,
    caller: Caller,
    found: &mut Diagnostics,
) -> render::Rendered {
    let node = session.node;
    let role = find_role(session, state, found);
    if node.role.is_some() && node.root.is_live() && caller == Caller::Command {
        let once = "--role holds for this command only, and a running daemon goes by its own role";
        found.push(
            Diagnostic::warning(once).help(format!("set `role: {role}` in {}", settings::FILE)),
        );
    }
    let (objects, accident) =
        folder::objects(&node.root, &session.ledger, &mut intent.edits, edit, found);
    let hold = state.hold.clone();
    let is_held = |rendering: &Rendering| {
        (hold.as_ref()).is_some_and(|hold| is_input_of(hold, &rendering.name))
    };
    let in_use = |new: &Rendering| {
        let held = is_held(new).then_some(new);
        vec![held.unwrap_or(&session.ledger.rendering).clone()]
    };
    let mut rendered = render::render_after(&in_use, &objects, &role, found);
    let rendering = &mut rendered.rendering;
    if rendering.has_secrets()
        && let Some(hash_key) = found.record(hash_key(state))
    {
        let secrets = render::secrets_among(&objects);
        render::add_secrets(rendering, &secrets, settings::MANIFESTS, &hash_key, found);
    }
    values::fill(rendering, session, state, caller, found).await;
    // A rollback brings back files that the folder is known not to have.
    if edit.is_some() || !is_held(&rendered.rendering) {
        found.extend(accident);
    }
    rendered
}

/// It is made when the first Secret is used.
fn hash_key(state: &mut State) -> Result<Content, Diagnostic> {
    if let Some(key) = &state.hash_key {
        return Ok(key.clone());
    }
    let mut key = vec![0; render::HASH_KEY_BYTES];
    getrandom::fill(&mut key)
        .map_err(|error| Diagnostic::error(format!("cannot make a random key: {error}")))?;
    Ok(state.hash_key.insert(key.into()).clone())
}

fn assigned(
    assignment: Assignment,
    session: &Session,
    state: &State,
    caller: Caller,
    found: &mut Diagnostics,
) -> Option<Rendering> {
    if let Some(InvalidRendering { name, cause }) = assignment.invalid {
        found.push(Diagnostic::error(format!("{name} cannot be used: {cause}")));
        return None;
    }
    // The daemon stores the values again once the node is no longer paused.
    let mut rendering = assignment.rendering.filter(|it| !it.lacks_secrets())?;
    found.record(rendering.fill_templates(&assignment.values))?;
    // The controller decides anew once it has this node's report.
    let runs_another = state.current.is_some() && session.ledger.rendering.name != rendering.name;
    if assignment.premise == Some(Premise::RunsNothing) && runs_another {
        return None;
    }
    if state.current.is_none() && rendering.role != MASTER && runs_control_plane(session) {
        // kubeadm labels a control-plane node only some time after it has joined, and until then it passes for a worker.
        let cause = format!(
            "this new node runs an API server, so it does not apply {}",
            rendering.name
        );
        let remedy = "give its Node the label node-role.kubernetes.io/control-plane";
        found.push(Diagnostic::warning(cause).help(remedy));
        return None;
    }
    let is_unattended_move =
        caller == Caller::Daemon && !state.from_cluster && state.drain().is_none();
    let dropped = dropped_paths(&session.ledger, &rendering);
    if is_unattended_move && assignment.premise != Some(Premise::Released) && !dropped.is_empty() {
        let Rendering { name, role, .. } = &rendering;
        let cause = format!(
            "{name}, this node's first rendering from the cluster, would remove {}",
            text::list(dropped)
        );
        let remedy = format!(
            "add their objects to the cluster, or accept the removal with `mcfgd cluster release {role}`"
        );
        found.push(Diagnostic::error(cause).help(remedy));
    }
    Some(rendering)
}

fn runs_control_plane(session: &Session) -> bool {
    let look = session.look();
    let runs = plan::runs_control_plane(&look.disk, &look.kubelet);
    session.keep_for_plan(look);
    runs
}

/// The managed paths that `rendering` does not have.
fn dropped_paths<'a>(ledger: &'a Ledger, rendering: &Rendering) -> Vec<&'a HostPath> {
    let is_patched = |target: &str| {
        rendering
            .static_pod_patches
            .iter()
            .any(|patch| patch.target == target)
    };
    let keeps_patches = ledger
        .rendering
        .static_pod_patches
        .iter()
        .all(|patch| is_patched(&patch.target));
    let is_kept = |claim: &Claim| {
        if claim.patched && !ledger.rendering.patches_of(&claim.declared).is_empty() {
            !rendering.patches_of(&claim.declared).is_empty()
        } else if claim.patched {
            keeps_patches
        } else if let Some(user) = &claim.ssh_user {
            rendering.ssh_keys.contains_key(user)
        } else {
            rendering.entries.contains_key(&claim.declared)
        }
    };
    let claims = ledger.owned.values().map(|owned| &owned.claim);
    claims
        .filter(|claim| !is_kept(claim))
        .map(|claim| &claim.declared)
        .collect()
}
