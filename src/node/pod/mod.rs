//! The pod of the chart's DaemonSet. It puts the daemon on its host or takes it away, and is Ready while that holds.
//!
//! The process has the host's root as its own. It may be killed at any point, so each step can be made again.

mod files;
mod install;
mod readiness;
mod service;
mod source;
mod uninstall;

use std::{fs::File, time::Duration};

use mcfgd_core::base::Diagnostic;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    time::sleep,
};

use self::install::Installed;
use crate::live::LocalNode;

pub use self::readiness::Readiness;

const CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// Runs until SIGTERM, which does not interrupt the trial of a new binary. After an error the kubelet starts it again.
pub async fn install(binary: File, mut readiness: Readiness) -> Result<(), Diagnostic> {
    let mut terminate = termination()?;
    let node = open()?;
    readiness.set(Err("installing the daemon".to_owned()))?;
    let installed = install::run(&node, binary).await?;
    loop {
        readiness.set(match &installed {
            Installed::Yes => service::look(&node).await.map(drop),
            // To end here would have the kubelet try the same binary again and again.
            Installed::RolledBack(cause) => Err(cause.clone()),
        })?;
        tokio::select! {
            _ = terminate.recv() => return Ok(()),
            () = sleep(CHECK_INTERVAL) => {}
        }
    }
}

/// Runs until SIGTERM.
pub async fn uninstall(mut readiness: Readiness) -> Result<(), Diagnostic> {
    let mut terminate = termination()?;
    let node = open()?;
    let work = async {
        let verdict = uninstall::run(&node, &mut readiness).await?;
        readiness.set(verdict)?;
        std::future::pending().await
    };
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        result = work => result,
    }
}

fn open() -> Result<LocalNode, Diagnostic> {
    LocalNode::open(None, None, Box::new(|_| {}))
}

fn termination() -> Result<Signal, Diagnostic> {
    signal(SignalKind::terminate())
        .map_err(|cause| Diagnostic::error(format!("cannot start: {cause}")))
}
