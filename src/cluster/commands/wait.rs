//! For `cluster wait`.
//!
//! A pool's status counts only if its `observedInputs` is the digest of the objects as this command sees them. So a
//! status from before an edit is never taken for the answer.

use std::time::Duration;

use futures_util::StreamExt;
use mcfgd_api::{ApiError, Client};
use mcfgd_core::{
    base::{Diagnostic, text},
    manifest::{CLUSTER, Object, ObjectKind, Pool},
    model::GROUP,
};
use serde::Serialize;
use tokio::time::{Instant, sleep, timeout_at};

use super::{commit::Commit, failed};
use crate::{
    backoff::Backoff,
    catalog::selects,
    crd::{Condition, ConditionType, ConfigStatus, ConfigurationStatus, PoolStatus, Reason},
    namespace::{Kind, NAMESPACE},
    object::{self, Key},
    view::{Updates, View, secrets_digest},
};

/// From the best to the worst, which decides the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Live,
    Pending,
    /// It cannot go on without a person, though nothing has failed.
    Stuck,
    /// An edit that it shares failed in another pool.
    Halted,
    RolledBack,
    Refused,
}

/// How one pool or object stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Standing {
    pub object: String,
    pub state: State,
    pub message: String,
    /// For a pool: how many nodes it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<i64>,
}

/// How a wait ended.
#[derive(Default)]
pub struct Outcome {
    pub standings: Vec<Standing>,
    /// The objects' own, and one for the nodes that no object can reach.
    pub warnings: Vec<Diagnostic>,
}

pub fn result(standings: &[Standing]) -> State {
    let states = standings.iter().map(|standing| standing.state);
    states.max().unwrap_or(State::Live)
}

/// Returns when the result is no longer pending, or when time runs out. `progress` hears of each news on the way.
pub async fn wait(
    client: &Client,
    commit: Option<&Commit>,
    timeout: Duration,
    mut progress: impl FnMut(&Standing),
) -> Result<Outcome, Diagnostic> {
    let deadline = Instant::now() + timeout;
    let (mut view, mut updates) = View::load_objects(client).await.map_err(failed)?;
    let mut before = Vec::new();
    loop {
        let mut standings = assess(&view, commit);
        let mut doubts = Vec::new();
        if result(&standings) != State::Pending {
            check_secrets(client, &view, &mut standings, &mut doubts).await;
        }
        if result(&standings) != State::Pending {
            let mut outcome = outcome(&view, commit, standings);
            outcome.warnings.extend(doubts);
            return Ok(outcome);
        }
        for news in standings
            .iter()
            .filter(|standing| !before.contains(*standing))
        {
            progress(news);
        }
        before = standings;
        let next = follow(client, &mut view, &mut updates, &mut progress);
        if timeout_at(deadline, next).await.is_err() {
            return Ok(outcome(&view, commit, before));
        }
    }
}

/// A pool's status says nothing yet if one of its Secrets has changed since.
async fn check_secrets(
    client: &Client,
    view: &View,
    standings: &mut Vec<Standing>,
    doubts: &mut Vec<Diagnostic>,
) {
    for pool in view.pools().into_keys() {
        let key = Key::pool(pool);
        let is_awaited = standings.iter().any(|it| it.object == key.to_string());
        let observed = current_status(view, pool).and_then(|status| status.observed_secrets);
        if !is_awaited || observed.is_none() {
            continue;
        }
        match read_secrets_digest(client, view, pool).await {
            Ok(digest) if digest == observed => {}
            Ok(_) => {
                let message = "the controller has not rendered its Secrets yet";
                return *standings = vec![standing(key, State::Pending, message)];
            }
            Err(error) => doubts.push(Diagnostic::warning(format!(
                "{key} may have yet to see a change to its Secrets: {error}"
            ))),
        }
    }
}

async fn read_secrets_digest(
    client: &Client,
    view: &View,
    pool: &str,
) -> Result<Option<String>, ApiError> {
    let collection = Kind::Secret.collection();
    let mut versions = Vec::new();
    for name in view.secret_names(pool) {
        let tried = format!("read the version of the Secret {NAMESPACE}/{name}");
        let secret: Option<object::Object> = client.get(&tried, &collection, name).await?;
        versions.push(secret.map(|secret| secret.metadata.resource_version));
    }
    Ok(secrets_digest(&versions))
}

/// Takes in the next update. The API server may be away for a while, since a rollout may reboot its host.
async fn follow(
    client: &Client,
    view: &mut View,
    updates: &mut Updates,
    progress: &mut impl FnMut(&Standing),
) {
    if let Some(Ok(update)) = updates.next().await {
        view.apply(update);
        return;
    }
    let mut backoff = Backoff::default();
    loop {
        sleep(backoff.after(Duration::ZERO)).await;
        match View::load_objects(client).await {
            Ok(fresh) => return (*view, *updates) = fresh,
            Err(error) => progress(&unreachable(&error)),
        }
    }
}

fn unreachable(error: &ApiError) -> Standing {
    standing("the API server", State::Pending, error.to_string())
}

fn standing(object: impl ToString, state: State, message: impl Into<String>) -> Standing {
    Standing {
        object: object.to_string(),
        state,
        message: message.into(),
        nodes: None,
    }
}

fn assess(view: &View, commit: Option<&Commit>) -> Vec<Standing> {
    // Until the commit is there, the pools speak of the one before it.
    let missing = commit.map_or_else(Vec::new, |commit| missing(view, commit));
    if !missing.is_empty() {
        return missing;
    }
    let pools = view.pools();
    if pools.is_empty() {
        let message = "there is no pool yet; check that the controller runs";
        return vec![standing("the cluster", State::Pending, message)];
    }
    let objects = awaited(view, commit);
    let is_reached =
        |name: &str, pool: &Pool| objects.iter().any(|object| selects(name, pool, object));
    let reached = pools.iter().filter(|(name, pool)| is_reached(name, pool));
    let mut standings = Vec::from_iter(reached.map(|(name, _)| assess_pool(view, name)));
    let is_live = result(&standings) == State::Live;
    for object in objects
        .iter()
        .filter(|object| object.kind != ObjectKind::MachineConfigPool)
    {
        let key = Key::of(object);
        if !pools.iter().any(|(name, pool)| selects(name, pool, object)) {
            let remedy = format!(
                "set its label {GROUP}/role to one of {}",
                text::list(pools.keys())
            );
            let message = format!("no pool selects it, so it reaches no node; {remedy}");
            standings.push(standing(key, State::Refused, message));
        } else if is_live && conditions(view, &key).is_none() {
            // Its warnings are still to come.
            standings.push(standing(
                key,
                State::Pending,
                "the controller has not checked it yet",
            ));
        }
    }
    standings
}

fn awaited<'a>(view: &'a View, commit: Option<&Commit>) -> Vec<&'a Object> {
    // A prune may have deleted an object of any pool.
    let commit = commit.filter(|commit| !commit.prune);
    let keys = commit.map_or(&view.inputs, |commit| &commit.inputs).keys();
    keys.filter_map(|key| view.inputs.get(key)?.object.as_ref())
        .collect()
}

/// An object's conditions, if they speak of it as it is now. Every kind has them in the same place.
fn conditions(view: &View, key: &Key) -> Option<Vec<Condition>> {
    let stored = view.stored.get(key)?;
    let status: ConfigStatus = stored.status();
    (status.observed_generation == stored.generation).then_some(status.conditions)
}

fn outcome(view: &View, commit: Option<&Commit>, standings: Vec<Standing>) -> Outcome {
    let of_object = |object: &Object| {
        let key = Key::of(object);
        let conditions = conditions(view, &key)?;
        let valid = Condition::find(&conditions, ConditionType::Valid)?;
        valid
            .has_reason(Reason::ValidWithWarnings)
            .then(|| Diagnostic::warning(format!("{key}: {}", valid.message)))
    };
    let mut warnings = Vec::from_iter(awaited(view, commit).into_iter().filter_map(of_object));
    let cluster = view
        .stored
        .get(&Key::new(ObjectKind::MachineConfiguration, CLUSTER));
    if let Some(nodes) =
        cluster.and_then(|cluster| cluster.status::<ConfigurationStatus>().unreached_nodes)
    {
        let warning = Diagnostic::warning(format!(
            "some nodes run mcfgd but are in no pool, so nothing reaches them: {nodes}"
        ));
        warnings.push(warning.help("label them for a pool, or correct the pools"));
    }
    Outcome {
        standings,
        warnings,
    }
}

fn missing(view: &View, commit: &Commit) -> Vec<Standing> {
    let pending = |key: &Key, message| standing(key, State::Pending, message);
    let unapplied = commit.unapplied(view).into_iter();
    let unpruned = commit.pruned(view).into_iter();
    unapplied
        .map(|key| pending(key, "the API server does not have it as given yet"))
        .chain(unpruned.map(|key| pending(key, "it has not been deleted yet")))
        .collect()
}

/// The pool's status, if it speaks of the objects as they are now.
fn current_status(view: &View, pool: &str) -> Option<PoolStatus> {
    let status: PoolStatus = view.stored.get(&Key::pool(pool))?.status();
    let retry = view.stored.get(&Key::pool(pool))?.requests.retry.as_ref();
    let has_seen_retry = status.desired_configuration.is_none()
        || retry.is_none_or(|retry| status.observed_retry.as_deref() == Some(retry.as_str()));
    (has_seen_retry && status.observed_inputs == view.inputs_digest(pool)).then_some(status)
}

fn assess_pool(view: &View, pool: &str) -> Standing {
    let key = Key::pool(pool);
    let PoolStatus {
        conditions,
        machine_count,
        ..
    } = current_status(view, pool).unwrap_or_default();
    let Some(ready) = Condition::find(&conditions, ConditionType::Ready) else {
        let message = "the controller has not rendered its objects yet";
        return standing(key, State::Pending, message);
    };
    let is_any = |reasons: &[Reason]| reasons.iter().any(|reason| ready.has_reason(*reason));
    let state = if ready.is_true() {
        State::Live
    } else if is_any(&[
        Reason::Refused,
        Reason::TooLarge,
        Reason::NoSuchRendering,
        Reason::RefusedByNode,
    ]) {
        State::Refused
    } else if is_any(&[Reason::Halted, Reason::RolledBack]) {
        State::RolledBack
    } else if ready.has_reason(Reason::HaltedElsewhere) && has_halted_pool(view) {
        State::Halted
    } else if is_any(&[Reason::NeedsPolicy, Reason::NoCanary, Reason::LacksValues]) {
        State::Stuck
    } else {
        State::Pending
    };
    let mut message = format!("{}: {}", ready.reason, ready.message);
    if let Some(effective) = Condition::find(&conditions, ConditionType::Effective)
        && state == State::Live
        && !effective.is_true()
    {
        message += &format!("; but {}", effective.message);
    }
    Standing {
        nodes: Some(machine_count),
        ..standing(key, state, message)
    }
}

/// A fix to one pool frees the others, whose own objects and so whose digests have not changed.
fn has_halted_pool(view: &View) -> bool {
    let is_halted = |status: PoolStatus| {
        let phase = Condition::find(&status.conditions, ConditionType::Updating);
        phase.is_some_and(|phase| {
            phase.has_reason(Reason::Halted)
                || (phase.has_reason(Reason::Paused) && status.degraded_machine_count > 0)
        })
    };
    view.pools()
        .keys()
        .filter_map(|pool| current_status(view, pool))
        .any(is_halted)
}
