//! For `cluster pools -f`: what a commit would do to each pool and node. It only reads.

use std::collections::{BTreeMap, BTreeSet};

use mcfgd_analysis::{
    kubelet::Rules,
    plan::{self, Assumptions},
};
use mcfgd_api::{ApiError, Client};
use mcfgd_core::{
    base::{Diagnostic, Diagnostics},
    model::Rendering,
};

use super::{
    commit::{self, Commit},
    diff::{FieldChange, RoleDiff, pool_changes},
    pools::{self, NodeRow},
    validate::render_view,
    workloads::{self, Transition},
};
use crate::{
    crd::PoolStatus, forecast::forecast, node::NodeInfo, object::Key, outline::Outline, rendered,
    view::View,
};

#[derive(Default)]
pub struct Preview {
    /// The objects that would be deleted.
    pub pruned: Vec<String>,
    pub pool_changes: Vec<FieldChange>,
    /// For each pool whose rendering would change.
    pub diffs: Vec<RoleDiff>,
    pub nodes: Vec<NodeRow>,
}

/// Renderings by their own name.
type Fetched = BTreeMap<String, Rendering>;

/// With no `rules`, the controller's are used.
pub async fn preview(
    client: &Client,
    commit: Commit,
    rules: Option<Rules>,
    found: &mut Diagnostics,
) -> Result<Preview, ApiError> {
    let mut given = commit.inputs.clone();
    commit::add_defaults(&mut given);
    let (mut view, _) = View::load(client, &given).await?;
    commit::add_defaults(&mut view.inputs);
    let pruned = Vec::from_iter(commit.pruned(&view).into_iter().cloned());
    let before = view.inputs.clone();
    view.inputs.retain(|key, _| !pruned.contains(key));
    view.inputs.extend(commit.inputs);
    commit::add_defaults(&mut view.inputs);

    let assumptions = pools::assumptions(&view, rules, found);
    let mut targets = render_view(&view, &assumptions, found);
    let fetched = fetch_renderings(client, &view).await?;
    let mut diffs = Vec::new();
    for (pool, target) in &mut targets {
        let desired = desired_name(&view, pool).and_then(|name| fetched.get(&name));
        let desired = desired.cloned().unwrap_or_default();
        let rollback = view
            .stored
            .get(&Key::pool(pool))
            .and_then(|stored| stored.requests.rollback.as_ref());
        if rollback
            .is_some_and(|rollback| rollback.holds(&Outline::new(target.clone()), &view.outlines()))
        {
            let held = format!(
                "the pool {pool} stays rolled back, since the objects still make a change that the rollback undid"
            );
            found.push(Diagnostic::warning(held).help(format!(
                "revert that change, or run `mcfgd cluster release {pool}`"
            )));
            *target = desired;
        } else {
            diffs.push(RoleDiff::new(desired, target.clone(), &assumptions));
        }
    }
    diffs.retain(|diff| !diff.is_empty());
    let mut nodes = pools::rows(&view, found);
    check_templates(&view, &nodes, &targets, &assumptions, found);
    add_forecasts(client, &mut nodes, &targets, &fetched, found).await;
    Ok(Preview {
        pruned: pruned.iter().map(Key::to_string).collect(),
        pool_changes: pool_changes(&before, &view.inputs),
        diffs,
        nodes,
    })
}

/// Checks each pool's templates with the values of each of its nodes.
fn check_templates(
    view: &View,
    rows: &[NodeRow],
    targets: &BTreeMap<String, Rendering>,
    assumptions: &Assumptions,
    found: &mut Diagnostics,
) {
    for (pool, target) in targets {
        let wanted = target.placeholders();
        if wanted.is_empty() {
            continue;
        }
        let members = rows.iter().filter(|row| row.pool.as_ref() == Some(pool));
        let mut checked = BTreeSet::new();
        for node in members.filter_map(|row| view.nodes.get(&row.name)) {
            let name = &node.name;
            let values = match node.values.pick(&wanted) {
                Ok(values) => values,
                Err(why) => {
                    let warning = Diagnostic::warning(format!("{name} {why}, so it would wait"));
                    found.push(warning.help("set that on the Node"));
                    continue;
                }
            };
            let has_them = node.has(&target.name) && node.runs_its_values(&wanted);
            if has_them || !checked.insert(values.tag()) {
                continue;
            }
            let on_node = Assumptions {
                node: Some(&values),
                ..assumptions.clone()
            };
            let mut findings = Diagnostics::default();
            plan::validate(target, &on_node, &mut findings);
            let is_template = |file: &str| {
                let mut entries = target.entries.iter();
                entries.any(|(path, entry)| path.as_str() == file && entry.template().is_some())
            };
            for mut finding in findings {
                if finding.places.iter().any(|place| is_template(&place.file)) {
                    finding.message = format!("on {name}, {}", finding.message);
                    found.push(finding);
                }
            }
        }
    }
}

fn desired_name(view: &View, pool: &str) -> Option<String> {
    let status: PoolStatus = view.stored.get(&Key::pool(pool))?.status();
    Some(status.desired_configuration?.name)
}

/// The renderings that the nodes have and that the pools want, as far as the API server still holds them.
async fn fetch_renderings(client: &Client, view: &View) -> Result<Fetched, ApiError> {
    let on_nodes = view.nodes.values().filter_map(NodeInfo::current);
    let mut names = BTreeSet::from_iter(on_nodes.map(str::to_owned));
    names.extend(
        view.pools()
            .keys()
            .filter_map(|pool| desired_name(view, pool)),
    );
    let mut fetched = Fetched::new();
    for name in names {
        if view.has_rendering(&name)
            && let Some(Ok(rendering)) = rendered::find(client, &name).await?
        {
            fetched.insert(name, rendering);
        }
    }
    Ok(fetched)
}

/// `targets` are by pool.
async fn add_forecasts(
    client: &Client,
    rows: &mut [NodeRow],
    targets: &BTreeMap<String, Rendering>,
    fetched: &Fetched,
    found: &mut Diagnostics,
) {
    let nothing = Rendering::default();
    // Many nodes go from and to the same renderings.
    let mut forecasts = BTreeMap::new();
    let mut transitions = BTreeMap::new();
    for row in rows.iter_mut() {
        let Some(to) = row.pool.as_ref().and_then(|pool| targets.get(pool)) else {
            continue;
        };
        if row.current_config.as_ref() == Some(&to.name) {
            continue;
        }
        let from = row
            .current_config
            .as_ref()
            .and_then(|name| fetched.get(name));
        let from = from.unwrap_or(&nothing);
        let change = forecasts
            .entry((&from.name, &to.name))
            .or_insert_with(|| forecast(from, to));
        row.change = Some(change.clone());
        let transition = transitions
            .entry((&from.name, &to.name))
            .or_insert(Transition {
                from,
                to,
                drains: change.drains,
                nodes: Vec::new(),
            });
        transition.nodes.push(row.name.clone());
    }
    let drained = transitions
        .values()
        .filter(|transition| transition.drains)
        .flat_map(|transition| &transition.nodes);
    workloads::warn_of_drains(client, &drained.map(String::as_str).collect(), found).await;
    let mut by_node = BTreeMap::new();
    for transition in transitions.values() {
        by_node.extend(workloads::forecast(client, transition, found).await);
    }
    for row in rows {
        row.forecast = by_node.remove(&row.name);
    }
}
