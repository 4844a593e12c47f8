//! `cluster retry` and `cluster release`.

use clap::Args;
use mcfgd_cluster::commands::request;
use mcfgd_core::base::text;
use serde::Serialize;

use super::options::Connection;
use crate::{Error, Exit, Global, print};

#[derive(Args)]
pub struct Retry {
    pool: String,
    /// Only this node, which also ends its own pause or hold, and repairs its drift
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub struct Release {
    pool: String,
    #[command(flatten)]
    connection: Connection,
}

const FOLLOW: &str = "To follow it: mcfgd cluster wait";

pub async fn retry(arguments: &Retry, global: &Global) -> Result<Exit, Error> {
    let pool = &arguments.pool;
    let client = arguments.connection.client().await?;
    let retried = request::retry(&client, pool, arguments.node.as_deref()).await?;
    let said = match &retried.node {
        _ if !retried.changed => {
            format!("The pool {pool} is complete, so there is nothing to try again.")
        }
        Some(node) if arguments.node.is_some() => format!("{node} tries again. {FOLLOW}"),
        Some(node) => {
            format!("The pool {pool} tries again, on {node} if that is still there. {FOLLOW}")
        }
        None => format!("The pool {pool} tries again. {FOLLOW}"),
    };
    Ok(tell(global, &retried, said))
}

pub async fn release(arguments: &Release, global: &Global) -> Result<Exit, Error> {
    let pool = &arguments.pool;
    let client = arguments.connection.client().await?;
    let released = request::release(&client, pool).await?;
    let said = match &released.held_at {
        Some(rendering) => format!(
            "The pool {pool} is no longer held at {rendering}, and follows its objects. {FOLLOW}"
        ),
        None if released.unrecorded.is_empty() => format!("Nothing holds the pool {pool}."),
        None => {
            let renderings = text::list(&released.unrecorded);
            format!(
                "The nodes that run {renderings} will lose whatever the objects of the pool {pool} lack. {FOLLOW}"
            )
        }
    };
    Ok(tell(global, &released, said))
}

fn tell(global: &Global, result: &impl Serialize, said: String) -> Exit {
    if global.json() {
        print::json(result);
    } else {
        print::Page::default().line(said).print();
    }
    Exit::Done
}
