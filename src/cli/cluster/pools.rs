//! `cluster pools`.

use std::path::PathBuf;

use clap::Args;
use mcfgd_cluster::commands::{
    failed,
    pools::{NodeRow, survey},
    preview::{Preview, preview},
};
use mcfgd_core::base::{Diagnostics, text};
use serde_json::json;

use super::options::{Connection, Files};
use crate::{Error, Exit, Global, Shown, print, review};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    shown: Shown,
    #[command(flatten)]
    connection: Connection,
    /// A config.yaml whose lists of kubelet keys are used in place of the controller's
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

pub async fn run(arguments: &Arguments, global: &Global) -> Result<Exit, Error> {
    let mut found = Diagnostics::default();
    let commit = arguments.files.read(&mut found);
    let is_preview = commit.is_some();
    let settings = mcfgd_host::read_settings(arguments.settings.clone(), &mut found);
    let rules = settings.map(|settings| settings.kubelet);
    let mut result = Preview::default();
    let mut remark = "";
    if !found.has_errors() {
        if rules.is_none() {
            remark =
                " Kubelet keys were checked by the controller's lists; --settings names others.";
        }
        let client = arguments.connection.client().await?;
        match commit {
            Some(commit) => {
                result = preview(&client, commit, rules, &mut found)
                    .await
                    .map_err(failed)?
            }
            None => result.nodes = survey(&client, rules, &mut found).await.map_err(failed)?,
        }
    }

    print::diagnostics(&found);
    if global.json() {
        let mut json = json!({"nodes": result.nodes, "diagnostics": found});
        if is_preview {
            json["pruned"] = json!(result.pruned);
            json["pools"] = json!(result.pool_changes);
            json["roles"] = review::json(&result.diffs, arguments.shown);
        }
        print::json(&json);
    } else if !is_preview {
        states(&result.nodes).print();
    } else if found.has_errors() {
        print::refusal(&found, remark);
    } else {
        review::page(&result.pool_changes, &result.diffs, arguments.shown).print();
        changes(&result).print();
    }
    Ok(if found.has_errors() {
        Exit::Refused
    } else {
        Exit::Done
    })
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

fn states(nodes: &[NodeRow]) -> print::Page {
    let rows = nodes.iter().map(|node| {
        [
            node.name.clone(),
            or_dash(node.pool.as_ref()),
            node.why.clone(),
            or_dash(node.state)
                + if node.ready { "" } else { ",NotReady" }
                + if node.stopped { ",Stopped" } else { "" },
            or_dash(node.version.as_ref()),
            or_dash(node.current_config.as_ref()),
            node.reason.clone(),
        ]
    });
    let heading = [
        "NODE", "POOL", "WHY", "STATE", "VERSION", "CONFIG", "REASON",
    ]
    .map(str::to_owned);
    let mut page = print::Page::default();
    page.table([heading].into_iter().chain(rows));
    page
}

fn changes(preview: &Preview) -> print::Page {
    let mut page = print::Page::default();
    if !preview.pruned.is_empty() {
        page.lead(print::BOLD, "Deleted:", "");
        for object in &preview.pruned {
            page.line(format!("  {object}"));
        }
        page.line("");
    }
    let rows = preview.nodes.iter().map(|node| {
        [
            node.name.clone(),
            or_dash(node.pool.as_ref()),
            or_dash(node.change.as_ref().map(|change| change.paths.len())),
            effect(node),
        ]
    });
    let heading = ["NODE", "POOL", "PATHS", "EFFECT"].map(str::to_owned);
    page.table([heading].into_iter().chain(rows));
    for node in &preview.nodes {
        for change in node
            .forecast
            .iter()
            .flat_map(|forecast| &forecast.allocatable)
        {
            page.line(format!("Allocatable on {}, {change}", node.name));
        }
    }
    let reached = preview
        .nodes
        .iter()
        .filter(|node| node.change.is_some())
        .count();
    let all = text::count(preview.nodes.len(), "node");
    page.line(format!("It would reach {reached} of {all}."));
    page
}

fn effect(node: &NodeRow) -> String {
    let Some(change) = &node.change else {
        return match node.pool {
            Some(_) => "not reached".to_owned(),
            None => format!("not reached: it {}", node.why),
        };
    };
    let pods = change
        .static_pods
        .iter()
        .map(|pod| format!("new static pod {pod}"));
    let keys = change
        .ssh_users
        .iter()
        .map(|user| format!("new SSH keys for {user}"));
    let effects = text::list(change.actions.iter().cloned().chain(pods).chain(keys));
    if effects.is_empty() {
        "no restart".to_owned()
    } else {
        effects
    }
}
