//! `run` and `boot`, which systemd starts.

use super::{Exit, Global, print};
use crate::{
    daemon,
    reconcile::{self, Fault},
};

pub async fn run(global: &Global) -> Result<Exit, Fault> {
    daemon::service::start_logging();
    daemon::run(global.root.as_deref(), global.role.clone()).await?;
    Ok(Exit::Done)
}

pub async fn boot(global: &Global) -> Result<Exit, Fault> {
    let found = reconcile::boot(&global.node()?).await?;
    print::unquoted(&found);
    Ok(if found.has_errors() {
        Exit::Refused
    } else {
        Exit::Done
    })
}
