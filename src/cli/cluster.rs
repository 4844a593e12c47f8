//! `cluster manifests` and `cluster pools`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;

use super::{Error, Exit, Global, print};
use crate::{
    api::{ApiError, Client},
    base::{Diagnostic, Diagnostics, text},
    cluster::commands::{
        install,
        pools::{NodeRow, survey},
    },
    host, manifest,
};

#[derive(Subcommand)]
pub enum Command {
    /// Print the CRDs and roles, for kubectl apply -f -
    Manifests,
    /// Show each node's pool and state, or preview a change
    Pools(Pools),
}

#[derive(Args)]
pub struct Pools {
    /// Show what applying these manifests would do: a file, a folder, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// The default is kubectl's: $KUBECONFIG, or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The /etc/mcfgd/config.yaml of the controller's host, to use its lists of kubelet keys
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

pub async fn run(command: &Command, global: &Global) -> Result<Exit, Error> {
    match command {
        Command::Manifests if global.json() => {
            print::json(
                &json!({"apiVersion": "v1", "kind": "List", "items": install::documents()}),
            );
        }
        Command::Manifests => print::out(&install::manifests()?),
        Command::Pools(arguments) => return pools(arguments, global).await,
    }
    Ok(Exit::Done)
}

async fn pools(arguments: &Pools, global: &Global) -> Result<Exit, Error> {
    let mut found = Diagnostics::default();
    let mut nodes = Vec::new();
    let is_preview = !arguments.files.is_empty();
    let preview = is_preview.then(|| {
        manifest::parse_all(
            &host::read_arguments(&arguments.files, &mut found),
            &mut found,
        )
    });
    let rules = host::read_settings(arguments.settings.clone(), &mut found)
        .map(|settings| settings.kubelet);
    if !found.has_errors() {
        let failed = |error: ApiError| Diagnostic::error(error.to_string());
        let client = match &arguments.kubeconfig {
            Some(path) => Client::connect(path).await,
            None => Client::connect_as_user().await,
        };
        let client = client
            .map_err(|error| failed(error).help("name an administrator's with --kubeconfig"))?;
        nodes = survey(client, preview, rules.as_ref(), &mut found)
            .await
            .map_err(failed)?;
    }

    print::diagnostics(&found);
    if global.json() {
        print::json(&json!({"nodes": nodes, "diagnostics": found}));
    } else if !is_preview {
        states(&nodes).print();
    } else if found.has_errors() {
        print::refusal(&found, "");
    } else {
        changes(&nodes).print();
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
        let state = or_dash(node.state) + if node.ready { "" } else { ",NotReady" };
        let (pool, config) = (
            or_dash(node.pool.as_ref()),
            or_dash(node.current_config.as_ref()),
        );
        [
            node.name.clone(),
            pool,
            node.why.clone(),
            state,
            config,
            node.reason.clone(),
        ]
    });
    let mut page = print::Page::default();
    page.table(
        [["NODE", "POOL", "WHY", "STATE", "CONFIG", "REASON"].map(str::to_owned)]
            .into_iter()
            .chain(rows),
    );
    page
}

fn changes(nodes: &[NodeRow]) -> print::Page {
    let rows = nodes.iter().map(|node| {
        let (paths, effect) = match &node.change {
            None if node.pool.is_none() => (None, format!("not reached: it {}", node.why)),
            None => (None, "not reached".to_owned()),
            Some(change) => {
                let pods = change
                    .static_pods
                    .iter()
                    .map(|pod| format!("new static pod {pod}"));
                let effects = text::list(change.actions.iter().cloned().chain(pods));
                (
                    Some(change.paths.len()),
                    if effects.is_empty() {
                        "no restart".to_owned()
                    } else {
                        effects
                    },
                )
            }
        };
        [
            node.name.clone(),
            or_dash(node.pool.as_ref()),
            or_dash(paths),
            effect,
        ]
    });
    let reached = nodes.iter().filter(|node| node.change.is_some()).count();
    let mut page = print::Page::default();
    page.table(
        [["NODE", "POOL", "PATHS", "EFFECT"].map(str::to_owned)]
            .into_iter()
            .chain(rows),
    );
    for node in nodes {
        for change in node
            .forecast
            .iter()
            .flat_map(|forecast| &forecast.allocatable)
        {
            page.line(format!("Allocatable on {}, {change}", node.name));
        }
    }
    page.line(format!(
        "It would reach {reached} of {}.",
        text::count(nodes.len(), "node")
    ));
    page
}
