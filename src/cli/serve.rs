//! `run`, `boot`, `finish`, `rescue` and `sign-off`, which systemd starts.

use mcfgd_node::daemon;
use mcfgd_node::live;

use super::{Error, Exit, Global, print};

pub async fn run(global: &Global) -> Result<Exit, Error> {
    daemon::run(global.root.as_deref(), global.role.clone()).await?;
    Ok(Exit::Done)
}

pub async fn boot(global: &Global) -> Result<Exit, Error> {
    let found = live::boot(&global.node_with(|event| print::progress(&event))?).await?;
    print::unquoted(&found);
    Ok(if found.has_errors() {
        Exit::Refused
    } else {
        Exit::Done
    })
}

pub async fn rescue(global: &Global) -> Result<Exit, Error> {
    let node = global.node_with(|event| print::progress(&event))?;
    live::rescue(&node.root, |event| node.tell(event)).await?;
    Ok(Exit::Done)
}

pub async fn finish(global: &Global) -> Result<Exit, Error> {
    live::finish(&global.node_with(|event| print::progress(&event))?).await?;
    Ok(Exit::Done)
}

pub async fn sign_off(global: &Global) -> Result<Exit, Error> {
    daemon::sign_off(&global.node()?).await?;
    Ok(Exit::Done)
}
