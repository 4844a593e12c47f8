//! `cluster node`.

use clap::Args;
use mcfgd_cluster::{
    Details,
    commands::node::{AgentState, NodeStatus, node},
};
use mcfgd_core::{
    base::{Diagnostic, text},
    model::NodeState,
};

use super::options::Connection;
use crate::{
    Error, Exit, Global, history,
    print::{self, BAD, BOLD, DIM, GOOD, Page, WARN},
};

#[derive(Args)]
pub struct Arguments {
    name: String,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(arguments: &Arguments, global: &Global) -> Result<Exit, Error> {
    let client = arguments.connection.client().await?;
    let status = node(&client, &arguments.name).await?;
    if global.json() {
        print::json(&status);
    } else {
        for warning in status.details.iter().flat_map(|details| &details.warnings) {
            print::diagnostic(&Diagnostic::warning(warning));
        }
        page(&status).print();
    }
    let is_healthy = status.state != NodeState::Degraded && status.agent != AgentState::Stopped;
    Ok(if is_healthy {
        Exit::Done
    } else {
        Exit::NeedsAPerson
    })
}

fn page(status: &NodeStatus) -> Page {
    let mut page = Page::default();
    if status.agent == AgentState::Stopped {
        page.lead(
            BAD,
            "mcfgd is not running on this node.",
            "This is its last report.",
        );
    } else if !status.ready {
        page.lead(
            WARN,
            "The Node is not Ready.",
            "This report may be out of date.",
        );
    } else if !status.has_answered {
        page.lead(
            WARN,
            "The node has not answered its latest assignment yet.",
            "",
        );
    }
    let style = match status.state {
        NodeState::Done => GOOD,
        NodeState::Working => WARN,
        NodeState::Degraded => BAD,
    };
    let remark = if status.verified {
        ""
    } else {
        "(not verified)"
    };
    page.lead(style, &status.state.to_string(), remark);
    if !status.reason.is_empty() {
        page.line(format!("  {}", status.reason));
    }
    let nothing = Details::default();
    let details = status.details.as_ref().unwrap_or(&nothing);
    add_facts(&mut page, status, details);
    add_files(&mut page, status, details);
    add_history(&mut page, details);
    page
}

fn add_facts(page: &mut Page, status: &NodeStatus, details: &Details) {
    let current = match (&status.current_config, details.revision) {
        (Some(name), Some(number)) => format!("{name} (revision {number})"),
        (Some(name), None) => name.clone(),
        (None, _) => "nothing applied".to_owned(),
    };
    let is_news = |desired: &String| Some(desired) != status.current_config.as_ref();
    let facts = [
        ("Version", status.version.clone().unwrap_or_default()),
        ("Role", status.role.clone()),
        ("Current", current),
        (
            "Desired",
            status
                .desired_config
                .clone()
                .filter(is_news)
                .unwrap_or_default(),
        ),
        ("Objects", status.objects.join(", ")),
        ("Pending", details.pending_actions.join(", ")),
        (
            "Unmanaged snippets",
            text::list(&details.unmanaged_snippets),
        ),
    ];
    let known = facts.into_iter().filter(|(_, value)| !value.is_empty());
    page.line("")
        .table(known.map(|(name, value)| [format!("{name}:"), value]));
}

fn add_files(page: &mut Page, status: &NodeStatus, details: &Details) {
    if status.files.is_empty() {
        return;
    }
    let rows = status.files.iter().map(|(path, object)| {
        let remark = if details.drifted.contains(path) {
            "drifted"
        } else if details.without_policy.contains(path) {
            "written, no policy"
        } else {
            ""
        };
        [path.to_string(), object.clone(), remark.to_owned()]
    });
    let heading = ["PATH", "OBJECT", "REMARK"].map(str::to_owned);
    page.line("").table([heading].into_iter().chain(rows));
}

fn add_history(page: &mut Page, details: &Details) {
    if details.history.is_empty() {
        return;
    }
    page.line("").lead(BOLD, "Recent history:", "");
    for record in &details.history {
        history::describe(page, record, details.revision);
    }
    if !details.publishes_logs && details.history.iter().any(|record| record.unit.is_some()) {
        page.lead(DIM, "A failed service's log stays on the node unless its settings have `publishLogs: true`.", "");
    }
}
