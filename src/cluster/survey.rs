//! For `cluster pools`: where each node belongs, and what a change would do to it. It only reads.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::Serialize;

use super::{
    catalog::{Catalog, Input, key},
    forecast::{Forecast, forecast},
    machine::{Machine, Progress},
    membership::{Census, Membership},
    rendered,
    view::View,
};
use crate::{
    api::{ApiError, Client},
    base::{Diagnostic, Diagnostics},
    kubelet::Rules,
    manifest::{Object, ObjectKind},
    model::{GROUP, NodeState, Rendering},
};

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeRow {
    pub name: String,
    pub pool: Option<String>,
    /// Why it is in that pool, or in none.
    pub why: String,
    /// `None` until mcfgd has reported from the node.
    pub state: Option<NodeState>,
    pub ready: bool,
    pub reason: String,
    pub current_config: Option<String>,
    pub desired_config: Option<String>,
    /// In a preview, for a node that the change would reach.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<Forecast>,
}

/// With `preview`, the cluster as it would be once these objects are applied. `rules` are the controller's, if known.
pub async fn survey(
    client: Client,
    preview: Option<Vec<Object>>,
    rules: Option<&Rules>,
    found: &mut Diagnostics,
) -> Result<Vec<NodeRow>, ApiError> {
    let client = client.with_timeout(TIMEOUT);
    let is_preview = preview.is_some();
    let input = |object| {
        (
            key(&object),
            Input {
                object: Some(object),
                found: Diagnostics::default(),
            },
        )
    };
    let given = BTreeMap::from_iter(preview.into_iter().flatten().map(input));
    let (mut view, _) =
        View::load(&client, &given.values().filter_map(Input::pool).collect()).await?;
    view.inputs.extend(given);
    let (catalog, pools) = (
        Catalog::new(&view.inputs, rules.unwrap_or(&Rules::default())),
        view.pools(),
    );
    if rules.is_none() && (is_preview || catalog.renderings.values().any(Result::is_err)) {
        let doubt = "the controller judges otherwise if its host sets extraKubeletKeys or protectedKubeletKeys";
        found.push(
            Diagnostic::warning(doubt)
                .help("name a copy of that host's config.yaml with --settings"),
        );
    }

    let mut had = BTreeMap::new();
    for name in BTreeSet::from_iter(view.nodes.values().filter_map(Machine::current)) {
        if is_preview && view.has_rendering(name) {
            had.extend(
                rendered::fetch(&client, name)
                    .await?
                    .ok()
                    .map(|rendering| (name, rendering)),
            );
        }
    }
    // Nodes are many, and pairs of renderings few.
    let (nothing, mut forecasts) = (Rendering::default(), BTreeMap::new());
    let rows = view.nodes.values().map(|node| {
        let membership = Membership::of(node, &pools);
        let next = membership
            .pool()
            .and_then(|pool| catalog.renderings.get(pool)?.as_ref().ok());
        let change = next
            .filter(|next| is_preview && node.current() != Some(&next.name))
            .map(|next| {
                let from = node
                    .current()
                    .and_then(|name| had.get(name))
                    .unwrap_or(&nothing);
                forecasts
                    .entry((&from.name, &next.name))
                    .or_insert_with(|| forecast(from, next))
                    .clone()
            });
        row(node, &membership, change)
    });
    report(&catalog, &Census::new(&view.nodes, &pools), found);
    Ok(rows.collect())
}

fn row(node: &Machine, membership: &Membership, change: Option<Forecast>) -> NodeRow {
    let is_behind = node.progress() == Progress::Busy;
    NodeRow {
        name: node.name.clone(),
        pool: membership.pool().map(str::to_owned),
        why: membership.to_string(),
        state: node.report.as_ref().map(|report| {
            if is_behind {
                NodeState::Working
            } else {
                report.state
            }
        }),
        ready: node.ready,
        reason: node.reason().to_owned(),
        current_config: node.current().map(str::to_owned),
        desired_config: node.desired.clone(),
        change,
    }
}

fn report(catalog: &Catalog, census: &Census, found: &mut Diagnostics) {
    for ((kind, name), verdict) in &catalog.verdicts {
        found.extend(verdict.found.iter().cloned());
        if *kind == ObjectKind::MachineConfig && verdict.pools.is_empty() {
            let remedy = format!("set its label {GROUP}/role to a pool's name");
            found.push(
                Diagnostic::warning(format!("no pool selects the {kind} {name}"))
                    .object(name)
                    .help(remedy),
            );
        }
    }
    for rendering in catalog.renderings.values() {
        match rendering {
            Ok(rendering) => found.extend(rendered::pack(rendering).err()),
            Err(faults) => found.extend(faults.errors().cloned()),
        }
    }
    for (node, why) in census
        .outside
        .iter()
        .filter(|(_, why)| matches!(why, Membership::Conflict { .. }))
    {
        found.push(
            Diagnostic::error(format!("{} {why}", node.name))
                .help("it is left alone until one pool has it"),
        );
    }
    for (pool, names) in &census.unknown {
        let unknown = |name| {
            Diagnostic::warning(format!(
                "the pool {pool} lists {name}, but there is no such Node"
            ))
        };
        found.extend(names.iter().map(unknown));
    }
}
