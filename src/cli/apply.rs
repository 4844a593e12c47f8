//! The commands that change the node: `apply`, `delete`, `rollback` and `reset`.

use std::{cell::RefCell, time::Duration};

use clap::Args;
use mcfgd_core::stored::RecordKind;
use mcfgd_engine::{Edit, Event, Goal, Outcome, Report, Request};
use mcfgd_node::live;
use serde_json::json;

use super::{
    Error, Exit, Global, Shown,
    plan::Arguments,
    print::{self, BAD, DIM, GOOD, Page, WARN},
};

const DRAIN_PASS: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Delete {
    /// NAME, or KIND/NAME to spare another kind's object of the same name
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    shown: Shown,
}

#[derive(Args)]
pub struct Rollback {
    /// A revision that `history` lists [default: the configuration before the current one]
    revision: Option<u64>,
    #[command(flatten)]
    shown: Shown,
}

pub async fn apply(arguments: &Arguments, global: &Global) -> Result<Exit, Error> {
    match arguments.request() {
        Ok(request) => change(request, arguments.shown, global).await,
        Err(faults) => Ok(conclude(&Report::refused(faults), arguments.shown, global)),
    }
}

pub async fn delete(arguments: Delete, global: &Global) -> Result<Exit, Error> {
    change(
        Request::by_command(Goal::Edit(Edit::Delete(arguments.names))),
        arguments.shown,
        global,
    )
    .await
}

pub async fn rollback(arguments: &Rollback, global: &Global) -> Result<Exit, Error> {
    change(
        Request::by_command(Goal::Revision(arguments.revision)),
        arguments.shown,
        global,
    )
    .await
}

pub async fn reset(shown: Shown, global: &Global) -> Result<Exit, Error> {
    change(Request::by_command(Goal::Reset), shown, global).await
}

async fn change(mut request: Request<'_>, shown: Shown, global: &Global) -> Result<Exit, Error> {
    let json = global.json();
    let planned = RefCell::new(String::new());
    let node = global.node_with(move |event| match event {
        // A drain plans again at every pass.
        Event::Planned { plan, .. }
            if planned.replace(plan.ledger.rendering.name.clone())
                == plan.ledger.rendering.name => {}
        Event::Planned {
            plan,
            skipped,
            found,
        } => {
            print::diagnostics(found);
            print::diagnostics(&plan.standing);
            if !json {
                print::plan::page(plan, skipped, shown).print();
            }
        }
        other => print::progress(&other),
    })?;
    let mut waits_for = Vec::new();
    loop {
        let report = live::reconcile(&node, &request).await?;
        if report.outcome != Outcome::Draining {
            let exit = conclude(&report, shown, global);
            if let Some(line) = what_follows(&report, &request.goal).filter(|_| !json) {
                Page::default().line(line).print();
            }
            return Ok(exit);
        }
        for new in report
            .notes
            .iter()
            .filter(|note| !waits_for.contains(*note))
        {
            print::progress(&Event::Doing(&format!("waiting: {new}")));
        }
        waits_for = report.notes;
        if !matches!(request.goal, Goal::Follow { .. }) {
            request.goal = Goal::Follow {
                after: report.last_revision,
            };
        }
        tokio::time::sleep(DRAIN_PASS).await;
    }
}

fn conclude(report: &Report, shown: Shown, global: &Global) -> Exit {
    let Report {
        outcome,
        record,
        diagnostics,
        ..
    } = report;
    if report.plan.is_none() && *outcome != Outcome::Failed {
        print::diagnostics(diagnostics);
    }
    let reason = record
        .as_ref()
        .and_then(|record| record.reason.clone())
        .unwrap_or_else(|| diagnostics.summary());
    let log = record
        .as_ref()
        .map(|record| record.log.as_slice())
        .unwrap_or_default();
    if matches!(outcome, Outcome::RolledBack | Outcome::Failed) {
        let mut page = Page::default();
        page.lead(BAD, "error:", &reason);
        page.log("  |", log).print_to_stderr();
    }
    if global.json() {
        let mut result = print::plan::json(
            report.plan.as_ref(),
            &report.skipped,
            diagnostics,
            shown,
            outcome,
        );
        result["revision"] = json!(record.as_ref().and_then(|record| record.number()));
        result["verified"] = json!(report.is_verified());
        result["reason"] = json!(reason);
        result["log"] = json!(log);
        result["notChecked"] = json!(
            record
                .as_ref()
                .map(|record| record.not_checked.as_slice())
                .unwrap_or_default()
        );
        result["notes"] = json!(report.notes);
        print::json(&result);
    } else {
        describe(report, &reason);
    }
    match outcome {
        Outcome::Unchanged | Outcome::Applied | Outcome::Rebooting | Outcome::Waiting => Exit::Done,
        Outcome::Refused | Outcome::Draining | Outcome::Superseded => Exit::Refused,
        Outcome::RolledBack => Exit::RolledBack,
        Outcome::Failed => Exit::NeedsAPerson,
    }
}

fn describe(report: &Report, reason: &str) {
    let mut page = Page::default();
    report
        .notes
        .iter()
        .fold(&mut page, |page, note| page.lead(WARN, "Note:", note));
    let record = report.record.as_ref();
    for sign in record
        .iter()
        .filter(|record| record.was_applied())
        .flat_map(|record| &record.not_checked)
    {
        page.lead(DIM, "Not checked:", format!("{sign}."));
    }
    let revision = record
        .and_then(|record| Some(format!("revision {}, {}", record.number()?, record.config)))
        .unwrap_or_default();
    match report.outcome {
        Outcome::Refused | Outcome::Draining | Outcome::Superseded => {
            return print::refusal(&report.diagnostics, " Nothing was changed.");
        }
        Outcome::Unchanged => page.line("Nothing to do."),
        Outcome::Waiting => {
            page.line("Nothing to do: the cluster has assigned no rendering to this node yet.")
        }
        Outcome::Applied if reason.is_empty() => {
            page.lead(GOOD, "Applied:", format!("{revision}."))
        }
        Outcome::Applied => page.lead(GOOD, "Applied:", format!("{revision}.")).lead(
            WARN,
            "Not verified:",
            format!("{reason}."),
        ),
        Outcome::Rebooting => page.lead(
            WARN,
            "Rebooting.",
            "The daemon verifies the change on the next boot; see `mcfgd status` then.",
        ),
        Outcome::RolledBack => page.lead(
            WARN,
            "Rolled back.",
            "The node has its earlier files again.",
        ),
        Outcome::Failed => page.lead(
            BAD,
            "Failed.",
            "The node is not healthy after the rollback, and needs a person.",
        ),
    };
    page.print();
}

/// Says so if the command leaves the node paused or held.
fn what_follows(report: &Report, goal: &Goal) -> Option<&'static str> {
    let kind = match (&report.outcome, goal) {
        (Outcome::Refused | Outcome::Draining | Outcome::Superseded, _) => return None,
        // With nothing to restore there is no record, but the node is paused all the same.
        (Outcome::Unchanged, Goal::Reset) => RecordKind::Reset,
        _ => {
            report
                .record
                .as_ref()
                .filter(|record| record.was_applied())?
                .kind
        }
    };
    match kind {
        RecordKind::Reset => Some("mcfgd is paused; `mcfgd resume` applies the manifests again."),
        RecordKind::Rollback => {
            Some("The node holds there until the input changes or `mcfgd resume`.")
        }
        _ => None,
    }
}
