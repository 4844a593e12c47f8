//! `status`.

use mcfgd_core::{base::text, model::NodeState};
use mcfgd_engine::{FileState, Status};
use mcfgd_node::live;

use super::{
    Error, Exit, Global,
    print::{self, BAD, BOLD, GOOD, Page, WARN},
};

pub async fn run(global: &Global) -> Result<Exit, Error> {
    let status = match live::status(&global.node()?).await {
        Err(fault) if fault.needs_a_person() => Status::unknown(fault.describe()),
        other => other?,
    };
    print::unquoted(&status.diagnostics);
    if global.json() {
        print::json(&status);
    } else {
        page(&status).print();
    }
    Ok(if status.state == NodeState::Degraded {
        Exit::NeedsAPerson
    } else {
        Exit::Done
    })
}

fn page(status: &Status) -> Page {
    let mut page = Page::default();
    let style = match status.state {
        NodeState::Done => GOOD,
        NodeState::Working => WARN,
        NodeState::Degraded => BAD,
    };
    page.lead(
        style,
        &status.state.to_string(),
        if status.verified {
            ""
        } else {
            "(not verified)"
        },
    );
    status
        .reasons
        .iter()
        .fold(&mut page, |page, reason| page.line(format!("  - {reason}")));

    let current = status
        .current_config
        .as_ref()
        .zip(status.revision)
        .map(|(name, number)| format!("{name} (revision {number})"));
    let desired = status
        .desired_config
        .clone()
        .filter(|_| status.desired_config != status.current_config);
    let skipped = status
        .skipped
        .iter()
        .map(|skipped| format!("{} (for the role {})", skipped.name, skipped.role));
    let facts = [
        ("Role", status.role.clone()),
        (
            "Host",
            status
                .host
                .as_ref()
                .map(ToString::to_string)
                .unwrap_or_default(),
        ),
        (
            "Current",
            current.unwrap_or_else(|| "nothing applied".to_owned()),
        ),
        ("Desired", desired.unwrap_or_default()),
        ("Objects", status.objects.join(", ")),
        ("Skipped", text::list(skipped)),
        ("Pending", status.pending_actions.join(", ")),
        ("Not checked", status.not_checked.join("; ")),
    ];
    page.line("").table(
        facts
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| [format!("{name}:"), value]),
    );

    if !status.files.is_empty() {
        let rows = status.files.iter().map(|file| {
            let state = match file.state {
                FileState::Applied => "applied",
                FileState::NoPolicy => "written, no policy",
                FileState::Pending => "written, action pending",
                FileState::Drifted => "drifted",
            };
            [
                file.path.to_string(),
                file.mode.clone(),
                file.object.clone(),
                state.to_owned(),
            ]
        });
        page.line("").table(
            [["PATH", "MODE", "OBJECT", "STATE"].map(str::to_owned)]
                .into_iter()
                .chain(rows),
        );
    }
    if !status.unmanaged_snippets.is_empty() {
        page.line("")
            .lead(BOLD, "Kubelet snippets that mcfgd does not own:", "");
        status
            .unmanaged_snippets
            .iter()
            .fold(&mut page, |page, path| page.line(format!("  {path}")));
    }
    page
}
