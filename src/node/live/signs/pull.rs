//! Each registry that the node's pods use must answer as it did.
//!
//! The runtime is asked for an image that it has, by digest, so no layer is fetched and no tag moves.

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::join_all;
use mcfgd_analysis::{
    kubelet::{PullCredentials, pull_credentials},
    plan::Plan,
    settings::Source,
};
use mcfgd_api::NodeView;
use mcfgd_core::{
    base::{HostPath, text},
    model::{Filling, split_config_name},
    stored::{Answer, Failure, Pull, RecordKind, Sign},
};
use mcfgd_engine::gate::{Look, Series};
use mcfgd_host::{
    Snapshot,
    cri::{Cri, CriError, Image, Sandbox},
};
use serde_json::Value;
use tokio::time::sleep_until;

use super::{
    Finding, Noted, pods, runtime,
    watch::{Gate, Streak, until_good},
};
use crate::live::node::LocalNode;

/// All that a node with no registry in reach loses.
const PATIENCE_BEFORE: Duration = Duration::from_secs(4);
const PATIENCE: Duration = Duration::from_secs(15);
const INTERVAL: Duration = Duration::from_secs(2);

/// A runtime goes on using what it has read from these for a while, as every Go program does.
const RESOLVER_FILES: [&str; 3] = ["/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf"];
const RESOLVER_MEMORY: Duration = Duration::from_secs(5);

/// The runtime gives only text. These are in lower case.
const WORDS: [(Answer, &[&str]); 4] = [
    (
        Answer::Throttled,
        &["429 too many requests", "toomanyrequests"],
    ),
    (
        Answer::Unauthorized,
        &[
            "401 unauthorized",
            "authorization failed",
            "authentication required",
            "pull access denied",
            "unauthorized:",
        ],
    ),
    (Answer::Forbidden, &["403 forbidden"]),
    (Answer::NotFound, &[": not found", "manifest unknown"]),
];

pub async fn before(
    node: &LocalNode,
    plan: &Plan,
    kind: RecordKind,
    view: Option<&NodeView>,
) -> Noted<BTreeMap<String, Pull>> {
    // A reset is meant to take away the pull secret, the mirror and the CA too.
    if kind == RecordKind::Reset {
        return Noted::default();
    }
    // A whole fleet that asks at once would run into a registry's limits.
    let (rendering, _) = split_config_name(&plan.ledger.rendering.name);
    let has_had_canary = view.is_some_and(|view| view.proven.as_deref() == Some(rendering));
    if node.settings.source == Source::Cluster && has_had_canary && !fills_a_template(plan) {
        return Noted::default();
    }
    // A runtime that fails here fails the trial too.
    let Ok((images, sandboxes)) = inventory(node).await else {
        return Noted::default();
    };
    // A drain has taken away the pods that would tell.
    let is_used = |image: &&Image| {
        plan.is_disruptive() || sandboxes.iter().any(|sandbox| uses(sandbox, image))
    };
    let asked =
        by_registry(images.iter().filter(is_used))
            .into_iter()
            .map(async |(registry, image)| {
                let answer = ask(node, &image, PATIENCE_BEFORE).await.ok();
                (registry, answer.map(|answer| Pull { image, answer }))
            });
    let mut noted = Noted::<BTreeMap<_, _>>::default();
    let mut silent = Vec::new();
    for (registry, pull) in join_all(asked).await {
        match pull {
            Some(pull) => drop(noted.found.insert(registry, pull)),
            None => silent.push(registry),
        }
    }
    if !silent.is_empty() {
        noted.left_out.push(format!(
            "pulls from {}, which gave no answer before the change either",
            text::list(silent)
        ));
    }
    noted
}

fn uses(sandbox: &Sandbox, image: &Image) -> bool {
    let mut used = sandbox.containers.iter().map(|container| &container.image);
    used.any(|used| *used == image.id || image.digests.contains(used))
}

/// No canary has tried this node's values.
fn fills_a_template(plan: &Plan) -> bool {
    let entries = &plan.ledger.rendering.entries;
    let mut changed = plan
        .changes
        .iter()
        .filter_map(|change| entries.get(&change.claim.declared));
    changed.any(|entry| entry.filling == Some(Filling::Filled))
}

pub fn changes_resolver(plan: &Plan) -> bool {
    let mut paths = plan
        .changes
        .iter()
        .map(|change| change.claim.declared.as_str());
    paths.any(|path| RESOLVER_FILES.contains(&path))
}

pub fn after(gate: Gate) -> Vec<Series> {
    let pulls = gate.baseline.pulls.iter();
    pulls
        .map(|(registry, before)| {
            let mut streak = Streak::default();
            until_good(Sign::Pull(registry.clone()), INTERVAL, async move || {
                Ok(look(gate, registry, before, &mut streak).await)
            })
        })
        .collect()
}

async fn look(gate: Gate<'_>, registry: &str, before: &Pull, streak: &mut Streak) -> Look {
    if gate.baseline.changes_resolver {
        sleep_until(gate.started + RESOLVER_MEMORY).await;
    }
    // A registry may be away for a moment at any time.
    let failure = |why: &str| {
        Failure::of(
            Sign::Pull(registry.to_owned()),
            format!("a pull from {registry} fails: {why}"),
        )
        .if_it_recurs()
    };
    let images = match async { connect(gate.node).await?.images().await }.await {
        Ok(images) => images,
        Err(error) => {
            streak.end();
            return Look::Awaited(failure(&error.to_string()));
        }
    };
    // Asking for an image that has gone since would fetch it.
    if !images
        .iter()
        .any(|image| image.digests.contains(&before.image))
    {
        return Look::Good;
    }
    let Err(why) = pull(gate.node, &before.image, PATIENCE).await else {
        return Look::Good;
    };
    match answer(&why) {
        Some(now) if is_as_good(now, before.answer) => Look::Good,
        Some(Answer::Unauthorized | Answer::Forbidden)
            if is_left_to_the_pods(gate.node, registry, &before.image).await =>
        {
            Look::Good
        }
        _ => streak.judge(&gate, failure(&why)),
    }
}

/// Whether the node has no credentials for the registry any more, and each pod that uses it has `imagePullSecrets`.
async fn is_left_to_the_pods(node: &LocalNode, registry: &str, image: &str) -> bool {
    if credentials(node, image).is_some() {
        return false;
    }
    let (Ok((images, sandboxes)), Ok(api_pods)) = (inventory(node).await, pods::listed(node).await)
    else {
        return false;
    };
    let is_from_there = |image: &&Image| by_registry([*image].into_iter()).contains_key(registry);
    let images = Vec::from_iter(images.iter().filter(is_from_there));
    let has_secrets = |sandbox: &Sandbox| {
        let pod = api_pods.iter().find(|pod| pod.metadata.uid == sandbox.uid);
        pod.is_some_and(|pod| !pod.spec.image_pull_secrets.is_empty())
    };
    let is_user =
        |sandbox: &&Sandbox| sandbox.is_ready && images.iter().any(|image| uses(sandbox, image));
    let users = Vec::from_iter(sandboxes.iter().filter(is_user));
    // After a drain there are none to tell.
    !users.is_empty() && users.into_iter().all(has_secrets)
}

fn is_as_good(now: Answer, before: Answer) -> bool {
    now == before || now == Answer::Throttled || before == Answer::Throttled
}

/// With nothing to compare, any answer will do.
pub async fn check(node: &LocalNode, registry: &str) -> Finding {
    let (images, _) = inventory(node)
        .await
        .map_err(|error| format!("the container runtime does not answer: {error}"))?;
    match by_registry(images.iter()).get(registry) {
        Some(image) => ask(node, image, PATIENCE)
            .await
            .map(drop)
            .map_err(|why| format!("a pull from {registry} fails: {why}")),
        None => Ok(()),
    }
}

async fn inventory(node: &LocalNode) -> Result<(Vec<Image>, Vec<Sandbox>), CriError> {
    Ok((
        connect(node).await?.images().await?,
        runtime::sandboxes(node).await?,
    ))
}

/// One image of each, by digest. An image that was imported has none, or one under a made-up name.
fn by_registry<'a>(images: impl Iterator<Item = &'a Image>) -> BTreeMap<String, String> {
    let pulled = images.flat_map(|image| {
        let is_tagged_there = |digest: &&String| {
            let prefix = format!("{}:", repository(digest));
            image.tags.is_empty() || image.tags.iter().any(|tag| tag.starts_with(&prefix))
        };
        image.digests.iter().filter(is_tagged_there)
    });
    pulled
        .filter_map(|digest| Some((digest.split_once('/')?.0.to_owned(), digest.clone())))
        .collect()
}

fn repository(image: &str) -> &str {
    image.split('@').next().unwrap_or(image)
}

async fn connect(node: &LocalNode) -> Result<Cri, CriError> {
    let kubelet = node.kubelet();
    let own = kubelet
        .setting("imageServiceEndpoint")
        .and_then(Value::as_str)
        .filter(|endpoint| !endpoint.is_empty());
    let socket = own.map(|endpoint| HostPath::clean(endpoint.trim_start_matches("unix://")));
    // A kubelet that has yet to load a wrong endpoint still uses the runtime.
    if let Some(socket) = socket
        && let Ok(cri) = Cri::connect(&socket).await
    {
        return Ok(cri);
    }
    runtime::connect(node).await
}

async fn ask(node: &LocalNode, image: &str, patience: Duration) -> Result<Answer, String> {
    match pull(node, image, patience).await {
        Ok(()) => Ok(Answer::Served),
        Err(why) => answer(&why).ok_or(why),
    }
}

/// The node's own, as its files have them now.
fn credentials(node: &LocalNode, image: &str) -> Option<PullCredentials> {
    let disk = Snapshot::new(&node.root);
    pull_credentials(&disk, &node.kubelet_in(&disk), repository(image))
}

async fn pull(node: &LocalNode, image: &str, patience: Duration) -> Finding {
    let credentials = credentials(node, image);
    let pulled = async {
        connect(node)
            .await?
            .pull(image, credentials, patience)
            .await
    }
    .await;
    // The runtime repeats the digest several times, which would crowd out the cause.
    let digest = &image[repository(image).len()..];
    pulled.map_err(|error| error.to_string().replace(digest, ""))
}

/// `None` if the registry itself did not speak.
fn answer(error: &str) -> Option<Answer> {
    let error = error.to_lowercase();
    let found = WORDS
        .iter()
        .find(|(_, words)| words.iter().any(|words| error.contains(words)));
    found.map(|(answer, _)| *answer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_refusal_or_a_limit_is_as_good_as_before() {
        let denied = "pull access denied, repository does not exist or may require authorization: authorization failed";
        for (before, now, passes) in [
            (
                Answer::Served,
                "unexpected status from HEAD request: 429 Too Many Requests",
                true,
            ),
            (Answer::Served, denied, false),
            (Answer::Served, "a.io/b: not found", false),
            (Answer::Unauthorized, denied, true),
            (
                Answer::Unauthorized,
                "failed to do request: Head \"https://a.io/v2/401\": Forbidden",
                false,
            ),
            (
                Answer::Throttled,
                "dial tcp: lookup a.io: no such host",
                false,
            ),
        ] {
            assert_eq!(
                answer(now).is_some_and(|now| is_as_good(now, before)),
                passes,
                "{now}"
            );
        }
    }
}
