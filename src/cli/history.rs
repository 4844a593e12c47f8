//! `history`.

use clap::Args;
use mcfgd_core::{
    base::{Diagnostic, text},
    stored::Record,
};
use mcfgd_engine::store::Store;
use mcfgd_node::live;
use serde_json::{Value, json};

use super::{
    Error, Exit, Global, Shown,
    print::{self, BAD, BOLD, Page},
};

#[derive(Args)]
pub struct Arguments {
    /// Show this revision alone, with what it displaced
    revision: Option<u64>,
    /// Erase all earlier revisions, with the contents that only they hold. No rollback is possible afterwards
    #[arg(long, conflicts_with = "revision")]
    erase: bool,
    #[command(flatten)]
    shown: Shown,
}

pub async fn run(arguments: &Arguments, global: &Global) -> Result<Exit, Error> {
    let node = global.node()?;
    if arguments.erase && !live::erase_history(&node).await? {
        let refusal = Diagnostic::error("the history cannot be erased while a change is under way");
        return Err(refusal
            .help("see `mcfgd status`, and try again when it has ended")
            .into());
    }
    let store = Store::open(&node.root)?;
    let state = store.state()?;
    let current = state.current.as_ref().map(|current| current.number);
    let records: Vec<_> = state
        .history
        .iter()
        .filter(|record| arguments.revision.is_none() || record.number() == arguments.revision)
        .collect();
    let steps = match (
        arguments.revision,
        records.first().and_then(|record| record.revision.as_ref()),
    ) {
        (None, _) => Vec::new(),
        (Some(_), Some(reference)) => store.revision(reference)?.steps,
        (Some(number), None) => {
            return Err(
                Diagnostic::error(format!("the history has no revision {number}"))
                    .help("`mcfgd history` lists them")
                    .into(),
            );
        }
    };
    if global.json() {
        let diffs = steps.iter().map(
            |step| json!({ "path": step.path, "diff": print::diff::lines(step, arguments.shown) }),
        );
        let entries: Vec<_> = records
            .iter()
            .map(|record| entry(record, current))
            .collect();
        print::json(&json!({ "revisions": entries, "diffs": diffs.collect::<Vec<_>>() }));
        return Ok(Exit::Done);
    }
    let mut page = Page::default();
    for record in &records {
        describe(&mut page, record, current);
    }
    for step in &steps {
        page.lead(BOLD, step.path.as_str(), "");
        print::diff::show(&mut page, step, arguments.shown);
    }
    if records.is_empty() {
        page.line("Nothing has been applied yet.")
    } else {
        &mut page
    }
    .print();
    Ok(Exit::Done)
}

fn entry(record: &Record, current: Option<u64>) -> Value {
    let Record {
        time,
        kind,
        config,
        objects,
        paths,
        path_count,
        actions,
        result,
        reason,
        log,
        ..
    } = record;
    json!({
        "revision": record.number(), "current": current.is_some() && record.number() == current, "time": time, "kind": kind,
        "config": config, "objects": objects, "paths": paths, "pathCount": path_count, "actions": actions,
        "changedObjects": record.changed_objects, "result": result, "reason": reason, "unit": record.unit, "log": log,
    })
}

pub fn describe(page: &mut Page, record: &Record, current: Option<u64>) {
    let number = record
        .number()
        .map_or("-".to_owned(), |number| number.to_string());
    let mark = if current.is_some() && record.number() == current {
        " (current)"
    } else {
        ""
    };
    let title = format!(
        "{number:>3}  {:.0}  {}, {}{mark}",
        record.time, record.kind, record.result
    );
    page.lead(if record.was_applied() { BOLD } else { BAD }, &title, "");
    let more = record.path_count.saturating_sub(record.paths.len());
    let facts = [
        ("config", record.config.clone()),
        ("objects", text::list(&record.objects)),
        (
            "paths",
            text::list(
                record
                    .paths
                    .iter()
                    .map(ToString::to_string)
                    .chain(std::iter::repeat_n(String::new(), more)),
            ),
        ),
        ("from", text::list(&record.changed_objects)),
        ("actions", record.actions.join(", ")),
        ("unit", record.unit.clone().unwrap_or_default()),
        ("reason", record.reason.clone().unwrap_or_default()),
    ];
    for (name, value) in facts.into_iter().filter(|(_, value)| !value.is_empty()) {
        page.line(format!("     {name:8} {value}"));
    }
    page.log("     |", &record.log);
}
