//! For `cluster retry` and `cluster release`, and how any command asks something of a pool.

use jiff::Timestamp;
use mcfgd_api::Client;
use mcfgd_core::{
    base::{Diagnostic, text},
    manifest::ObjectKind,
};
use serde::Serialize;
use serde_json::Value;

use super::failed;
use crate::{
    catalog::Inputs,
    crd::{Condition, ConditionType, PoolStatus},
    membership::Membership,
    object::{Key, collection},
    requests::{Requests, Retry},
    view::{Stored, View},
};

/// The controller writes a busy pool's status every second, and each write makes a request conflict.
const ATTEMPTS: usize = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Retried {
    pub pool: String,
    /// False if the pool is complete, and so nothing was asked of it.
    pub changed: bool,
    /// The node that was named, or on which the rendering failed.
    pub node: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Released {
    pub pool: String,
    /// The rendering at which a rollback held the pool.
    pub held_at: Option<String>,
    /// The renderings whose files the nodes may now lose.
    pub unrecorded: Vec<String>,
}

pub async fn retry(client: &Client, pool: &str, node: Option<&str>) -> Result<Retried, Diagnostic> {
    if let Some(node) = node {
        check_member(client, pool, node).await?;
    }
    ask(client, pool, |_, status, requests| {
        let is_ready = Condition::find(&status.conditions, ConditionType::Ready)
            .is_some_and(Condition::is_true);
        let changed = node.is_some() || !is_ready;
        if changed {
            requests.retry = Some(Retry::new(Timestamp::now(), node));
        }
        let desired = status
            .desired_configuration
            .as_ref()
            .map(|desired| &desired.name);
        let failure = status
            .failures
            .iter()
            .find(|failure| Some(&failure.rendering) == desired);
        Ok(Retried {
            pool: pool.to_owned(),
            changed,
            node: node
                .or(failure.map(|failure| failure.node.as_str()))
                .map(str::to_owned),
        })
    })
    .await
}

async fn check_member(client: &Client, pool: &str, name: &str) -> Result<(), Diagnostic> {
    let (view, _) = View::load(client, &Inputs::new()).await.map_err(failed)?;
    find(&view, pool)?;
    let node = view.nodes.get(name);
    if node.is_some_and(|node| Membership::of(node, &view.pools()).pool() == Some(pool)) {
        return Ok(());
    }
    let error = Diagnostic::error(format!("the pool {pool} has no node {}", text::brief(name)));
    Err(error.help("`mcfgd cluster pools` lists the nodes"))
}

/// A rollback's hold goes first and alone, so that one command never accepts two risks.
pub async fn release(client: &Client, pool: &str) -> Result<Released, Diagnostic> {
    ask(client, pool, |_, status, requests| {
        let held_at = requests.rollback.take().map(|rollback| rollback.to);
        let unrecorded = if held_at.is_none() {
            status.unrecorded.clone()
        } else {
            Vec::new()
        };
        requests.released.extend(unrecorded.iter().cloned());
        // A node may have refused the removal, which halted the pool.
        let is_for_a_removal = |from: &String| unrecorded.contains(from);
        if status
            .failures
            .iter()
            .any(|failure| failure.refused && failure.from.as_ref().is_some_and(is_for_a_removal))
        {
            requests.retry = Some(Retry::new(Timestamp::now(), None));
        }
        Ok(Released {
            pool: pool.to_owned(),
            held_at,
            unrecorded,
        })
    })
    .await
}

/// Has `change` alter the pool's requests, in view of a status that speaks of the objects as they are.
pub(super) async fn ask<T>(
    client: &Client,
    pool: &str,
    change: impl Fn(&View, &PoolStatus, &mut Requests) -> Result<T, Diagnostic>,
) -> Result<T, Diagnostic> {
    let mut attempts = 1..ATTEMPTS;
    loop {
        let (view, _) = View::load_objects(client).await.map_err(failed)?;
        let stored = find(&view, pool)?;
        let status: PoolStatus = stored.status();
        if status.observed_inputs != view.inputs_digest(pool) {
            let message =
                format!("the controller has not rendered the latest edit of the pool {pool} yet");
            let remedy =
                "try again in a few seconds; if this lasts, check that the controller runs";
            return Err(Diagnostic::error(message).help(remedy));
        }
        let mut requests = stored.requests.clone();
        let answer = change(&view, &status, &mut requests)?;
        if requests == stored.requests {
            return Ok(answer);
        }
        let pools = collection(ObjectKind::MachineConfigPool);
        let tried = format!("annotate the pool {pool}");
        match client
            .patch::<Value>(&tried, &pools, pool, &requests.patch(&stored.version))
            .await
        {
            Err(error) if error.is_conflict() && attempts.next().is_some() => {}
            result => return result.map(|_| answer).map_err(failed),
        }
    }
}

pub(super) fn find<'a>(view: &'a View, pool: &str) -> Result<&'a Stored, Diagnostic> {
    view.stored.get(&Key::pool(pool)).ok_or_else(|| {
        let remedy = match text::list(view.pools().keys()).as_str() {
            "" => "start the controller, which creates master and worker".to_owned(),
            pools => format!("the pools are {pools}"),
        };
        Diagnostic::error(format!("there is no pool {}", text::brief(pool))).help(remedy)
    })
}
