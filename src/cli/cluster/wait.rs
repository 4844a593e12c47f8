//! `cluster wait`.

use std::time::Duration;

use clap::Args;
use mcfgd_cluster::commands::wait::{Standing, State, result, wait};
use mcfgd_core::base::{self, Diagnostics};
use serde_json::json;

use super::options::{Connection, Files};
use crate::{Error, Exit, Global, print};

pub const EXIT_STATUS: &str = "Exit status: 0 live, 1 refused, 2 usage, 3 rolled back, 4 time ran out or a pool needs a person.";

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    files: Files,
    /// How long to wait, such as 90s or 2h; 0 looks once
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = base::duration)]
    timeout: Duration,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(arguments: &Arguments, global: &Global) -> Result<Exit, Error> {
    let mut found = Diagnostics::default();
    let commit = arguments.files.read(&mut found);
    print::diagnostics(&found);
    let mut standings = Vec::new();
    let mut state = State::Refused;
    if !found.has_errors() {
        let client = arguments.connection.client().await?;
        let progress = |standing: &Standing| {
            print::Page::default()
                .lead(print::DIM, "..", line(standing))
                .print_to_stderr();
        };
        let outcome = wait(&client, commit.as_ref(), arguments.timeout, progress).await?;
        outcome.warnings.iter().for_each(print::diagnostic);
        found.extend(outcome.warnings);
        standings = outcome.standings;
        state = result(&standings);
    }

    if global.json() {
        let result = match state {
            State::Live => "live",
            State::Pending => "timedOut",
            State::Stuck => "stuck",
            State::Halted | State::RolledBack => "rolledBack",
            State::Refused => "refused",
        };
        print::json(&json!({"result": result, "objects": standings, "diagnostics": found}));
    } else if found.has_errors() {
        print::refusal(&found, "");
    } else {
        page(state, &standings).print();
    }
    Ok(match state {
        State::Live => Exit::Done,
        State::Pending | State::Stuck => Exit::NeedsAPerson,
        State::Halted | State::RolledBack => Exit::RolledBack,
        State::Refused => Exit::Refused,
    })
}

fn line(standing: &Standing) -> String {
    format!("{}: {}", standing.object, standing.message)
}

fn page(state: State, standings: &[Standing]) -> print::Page {
    let mut page = print::Page::default();
    for standing in standings {
        page.line(line(standing));
    }
    let empty = standings
        .iter()
        .filter(|standing| standing.nodes == Some(0));
    let empty = base::text::list(empty.map(|standing| &standing.object));
    let has_nodes = standings.iter().any(|standing| standing.nodes > Some(0));
    match state {
        State::Live if !has_nodes => page.lead(
            print::WARN,
            "It reached no node.",
            format!("There are no nodes in {empty}."),
        ),
        State::Live if empty.is_empty() => page.lead(print::GOOD, "Live.", ""),
        State::Live => page.lead(
            print::GOOD,
            "Live.",
            format!("There are no nodes in {empty}."),
        ),
        State::Stuck => page.lead(
            print::WARN,
            "Stuck.",
            "The change goes no further by itself.",
        ),
        State::Pending => page.lead(print::WARN, "Time ran out.", "The change is not live yet."),
        State::Halted => page.lead(print::BAD, "Halted.", ""),
        State::RolledBack => page.lead(print::BAD, "Rolled back.", ""),
        State::Refused => page.lead(print::BAD, "Refused.", ""),
    };
    page
}
