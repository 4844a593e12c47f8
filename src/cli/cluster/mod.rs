//! The `cluster` commands.

mod history;
mod node;
mod options;
mod pools;
mod request;
mod wait;

use clap::Subcommand;
use mcfgd_cluster::commands::{chart, install};
use serde_json::json;

use super::{Error, Exit, Global, print};

#[derive(Subcommand)]
pub enum Command {
    /// Print the CRDs and roles, for kubectl apply -f -
    Manifests {
        /// Add a Deployment that runs the controller from this image
        #[arg(long, value_name = "REF", value_parser = image)]
        image: Option<String>,
    },
    /// Print the objects of the Helm chart; packaging/generate runs this
    #[command(hide = true)]
    ChartObjects,
    /// Show each node's pool and state, or preview a change
    Pools(pools::Arguments),
    /// Show a node's status and recent history
    Node(node::Arguments),
    /// Wait until the objects are verified on every node that they reach
    #[command(after_help = wait::EXIT_STATUS)]
    Wait(wait::Arguments),
    /// List the last renderings that a pool has verified
    History(history::Show),
    /// Return a pool to an earlier rendering, and hold it there until the change is reverted
    Rollback(history::Rollback),
    /// Try a pool's failed rendering again, on the node that failed it
    Retry(request::Retry),
    /// End a rollback's hold, or let a pool remove files that it has no record of
    Release(request::Release),
}

pub async fn run(command: &Command, global: &Global) -> Result<Exit, Error> {
    match command {
        Command::Manifests { image } => manifests(image.as_deref(), global),
        Command::ChartObjects => {
            print::out(&chart::objects()?);
            Ok(Exit::Done)
        }
        Command::Pools(arguments) => pools::run(arguments, global).await,
        Command::Node(arguments) => node::run(arguments, global).await,
        Command::Wait(arguments) => wait::run(arguments, global).await,
        Command::History(arguments) => history::show(arguments, global).await,
        Command::Rollback(arguments) => history::roll_back(arguments, global).await,
        Command::Retry(arguments) => request::retry(arguments, global).await,
        Command::Release(arguments) => request::release(arguments, global).await,
    }
}

fn image(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
    if text.is_empty() || text.contains("://") || !text.chars().all(is_allowed) {
        return Err("write it as registry.example.com/mcfgd:0.2.0");
    }
    Ok(text.to_owned())
}

fn manifests(image: Option<&str>, global: &Global) -> Result<Exit, Error> {
    if global.json() {
        print::json(
            &json!({"apiVersion": "v1", "kind": "List", "items": install::documents(image)}),
        );
    } else {
        print::out(&install::manifests(image)?);
    }
    Ok(Exit::Done)
}
