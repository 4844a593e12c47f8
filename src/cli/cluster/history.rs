//! `cluster history` and `cluster rollback`.

use clap::Args;
use mcfgd_cluster::commands::history::{self, History};
use serde_json::json;

use super::options::Connection;
use crate::{Error, Exit, Global, print};

#[derive(Args)]
pub struct Show {
    pool: String,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub struct Rollback {
    pool: String,
    /// A name from cluster history; the default is the one before the present one
    rendering: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn show(arguments: &Show, global: &Global) -> Result<Exit, Error> {
    let client = arguments.connection.client().await?;
    let history = history::history(&client, &arguments.pool).await?;
    if global.json() {
        print::json(&history);
    } else {
        page(&history).print();
    }
    Ok(Exit::Done)
}

fn page(history: &History) -> print::Page {
    let mut page = print::Page::default();
    let rows = history.history.iter().map(|entry| {
        let mut paths = entry.paths.join(", ");
        let more = entry.path_count - entry.paths.len() as i64;
        if more > 0 {
            paths += &format!(" and {more} more");
        }
        [
            entry.name.clone(),
            format!("{:.0}", entry.verified_at),
            paths,
        ]
    });
    if history.history.is_empty() {
        page.line(format!(
            "The pool {} has verified no rendering yet.",
            history.pool
        ));
    } else {
        let heading = ["RENDERING", "VERIFIED", "CHANGED PATHS"].map(str::to_owned);
        page.table([heading].into_iter().chain(rows));
    }
    match (&history.desired_config, &history.rolled_back_from) {
        (Some(desired), Some(from)) => {
            let text = format!(
                "to {desired}, until its objects make none of the changes that led to {from}."
            );
            page.lead(print::WARN, "Rolled back", text);
        }
        (Some(desired), None) => _ = page.line(format!("Its objects give {desired}.")),
        (None, _) => {}
    }
    page
}

pub async fn roll_back(arguments: &Rollback, global: &Global) -> Result<Exit, Error> {
    let pool = &arguments.pool;
    let client = arguments.connection.client().await?;
    let rollback = history::roll_back(&client, pool, arguments.rendering.as_deref()).await?;
    let to = &rollback.to;
    let is_held = *to != rollback.from;
    let mut page = print::Page::default();
    if global.json() {
        print::json(&json!({"pool": pool, "from": rollback.from, "to": to, "held": is_held}));
    } else if is_held {
        page.line(format!(
            "The pool {pool} goes back to {to}, and stays there until its objects make none of the changes that this undoes."
        ))
        .line(format!(
            "To wait for it: kubectl wait mcp/{pool} --for=condition=RolledBack --timeout=1h"
        ))
        .print();
    } else {
        page.line(format!(
            "The pool {pool} follows its objects, which give {to}."
        ))
        .print();
    }
    Ok(Exit::Done)
}
