//! `kubelet show`, `kubelet enable` and `kubelet set`.

use clap::{Args, Subcommand};
use mcfgd_analysis::{
    generate::{self, SetRequest},
    kubelet::{self, DISTRIBUTIONS, Distribution, Facts, KUBEADM, Shown, View},
};
use mcfgd_core::base::{Diagnostic, Diagnostics, Overlay, text};
use mcfgd_host::{Snapshot, facts};
use mcfgd_node::live;
use serde_json::Value;

use super::{
    Error, Exit, Global,
    new::{ContentFormat, role},
    print,
};

/// A longer value is wrapped, so that it does not widen the table.
const WIDEST_VALUE: usize = 52;

#[derive(Subcommand)]
pub enum Command {
    /// Show the configuration that the kubelet's files and flags add up to, each key with its source
    Show {
        /// Show only these keys, such as maxPods or evictionHard
        #[arg(value_name = "KEY")]
        keys: Vec<String>,
    },
    /// Print the objects that make the kubelet read snippets, for apply -f - or kubectl
    Enable {
        #[command(flatten)]
        host: HostOption,
    },
    /// Print a checked snippet and its policy for each setting, for apply -f - or kubectl
    Set {
        /// Such as maxPods=200, systemReserved.memory=1Gi, kubeReserved.cpu=auto or evictionHard.memory.available=500Mi
        #[arg(required = true, value_name = "KEY=VALUE")]
        settings: Vec<String>,
        /// Drain each node before its kubelet restarts, for a change that leaves no room for its pods
        #[arg(long)]
        drain: bool,
        #[command(flatten)]
        host: HostOption,
        #[command(flatten)]
        format: ContentFormat,
    },
}

#[derive(Args)]
pub struct HostOption {
    /// Print the objects for this kind of host, without looking at this machine: kubeadm, openshift, eks, k3s, rke2 or k0s
    #[arg(long = "host", value_name = "KIND", value_parser = distribution)]
    kind: Option<&'static Distribution>,
}

pub fn distribution(name: &str) -> Result<&'static Distribution, String> {
    let names = DISTRIBUTIONS.map(|known| known.name.to_lowercase());
    Distribution::named(name).ok_or_else(|| format!("the kinds are {}", text::list(names)))
}

pub async fn run(command: &Command, global: &Global) -> Result<Exit, Error> {
    let node = global.node()?;
    let disk = Snapshot::new(&node.root);
    let view = View {
        tree: &disk,
        kubelet: &node.kubelet_in(&disk),
    };
    let facts = async || {
        if node.root.is_live() {
            facts::for_kubelet(view.kubelet).await
        } else {
            Facts::default()
        }
    };
    let mut found = Diagnostics::default();
    let yaml = match command {
        Command::Show { keys } => {
            let overview = live::overview(&node);
            found.extend(overview.unread.map(|fault| {
                Diagnostic::warning(format!("objects are not named: {}", fault.message))
            }));
            let shown = Shown::new(view, &overview.managed, &facts().await, &mut found)?
                .hiding(&overview.secrets, view.kubelet)
                .only(keys)?;
            print::unquoted(&found);
            if global.json() {
                print::json(&shown)
            } else {
                page(&shown).print()
            }
            return Ok(Exit::Done);
        }
        Command::Enable { host } => {
            let role = role(&node, &mut found)?;
            match host.kind {
                Some(kind) => generate::enable_for(kind, &role)?,
                None if view.kubelet.exists() => generate::enable(view, &role)?,
                None => {
                    let warning = Diagnostic::warning(
                        "this machine has no kubelet, so the objects are for a stock kubeadm node",
                    );
                    found.push(warning.help("name the kind of host with --host"));
                    generate::enable_for(&KUBEADM, &role)?
                }
            }
        }
        Command::Set {
            settings,
            drain,
            host,
            format,
        } => {
            let role = role(&node, &mut found)?;
            let request = SetRequest {
                arguments: settings,
                role: &role,
                distribution: host.kind.unwrap_or(view.kubelet.distribution()),
                unit: host
                    .kind
                    .map_or(view.kubelet.unit(), |kind| kind.unit_for(&role)),
                drain: *drain,
                encoding: format.encoding(),
            };
            let rules = &node.settings.kubelet;
            if host.kind.is_some() {
                let nothing = Overlay::default();
                let no_node = View {
                    tree: &nothing,
                    kubelet: &kubelet::inspect(&nothing),
                };
                generate::set(&request, no_node, rules, &Facts::default(), &mut found)
            } else {
                generate::set(&request, view, rules, &facts().await, &mut found)
            }
        }
    };
    found.extend(node.settings_errors.clone());
    print::manifests(&yaml, &found, global)
}

fn page(shown: &Shown) -> print::Page {
    let mut rows = vec![["KEY", "VALUE", "SOURCE"].map(str::to_owned)];
    for (key, value, source) in shown.rows() {
        let value = match value {
            Value::String(text) if !text.is_empty() => text::printable(text).into_owned(),
            other => other.to_string(),
        };
        let characters = Vec::from_iter(value.chars());
        let mut lines = characters.chunks(WIDEST_VALUE).map(String::from_iter);
        rows.push([
            key.to_owned(),
            lines.next().unwrap_or_default(),
            source.to_string(),
        ]);
        rows.extend(lines.map(|line| [String::new(), line, String::new()]));
    }
    let mut page = print::Page::default();
    page.table(rows);
    page
}
