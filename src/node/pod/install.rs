//! Gives the host a daemon in cluster mode. A new version that does not work makes way for the previous one again.

use std::{fs::File, io::Read, time::Duration};

use mcfgd_analysis::settings::{OWN_UNIT, Source};
use mcfgd_core::{base::Diagnostic, stored::Item};
use mcfgd_host::{
    program::{self, Command},
    systemd::{Job, RunState},
};

use super::{
    files::{self, Files},
    service, source,
};
use crate::live::LocalNode;

const VERSION_DEADLINE: Duration = Duration::from_secs(30);

pub enum Installed {
    Yes,
    /// With what to tell.
    RolledBack(String),
}

pub async fn run(node: &LocalNode, mut binary: File) -> Result<Installed, Diagnostic> {
    let was_in_cluster = node.settings.source == Source::Cluster;
    if !was_in_cluster && files::is_packaged() {
        refuse_an_old_package().await?;
    }
    source::set(&node.root, true)?;
    if files::is_packaged() {
        tracing::info!(
            "this host has mcfgd from a package or an extension, and keeps that version"
        );
        let was_the_pods = files::has_own_unit();
        if was_the_pods {
            make_way_for_package(node).await?;
        }
        ensure_running(node, was_the_pods || !was_in_cluster).await?;
        return Ok(Installed::Yes);
    }
    let mut bytes = Vec::new();
    binary
        .read_to_end(&mut bytes)
        .map_err(|cause| Diagnostic::error(format!("cannot read this program: {cause}")))?;
    let new = files::of_this_version(bytes);
    let installed = files::installed(&node.root)?;
    // It is there if an earlier pod was killed in the middle of its trial.
    let mut previous = files::previous(&node.root)?;
    if previous.is_none() && are_alike(&installed, &new) {
        node.systemd.enable(OWN_UNIT).await?;
        ensure_running(node, !was_in_cluster).await?;
        return Ok(Installed::Yes);
    }
    if previous.is_none() && files::is_whole(&installed) {
        files::keep(&node.root, &installed)?;
        previous = Some(installed);
    }
    tracing::info!("installing mcfgd {}", env!("CARGO_PKG_VERSION"));
    let installed = match (try_out(node, &new).await?, previous) {
        (Err(cause), Some(previous)) => {
            tracing::error!("{cause}; putting the previous version back");
            Installed::RolledBack(match try_out(node, &previous).await? {
                Ok(()) => format!(
                    "this version does not work here, so the node has its previous one again: {cause}"
                ),
                Err(other) => format!(
                    "this version does not work here: {cause}; nor does the previous one: {other}"
                ),
            })
        }
        // With nothing to go back to, the daemon keeps trying, and the pod says how it fares.
        _ => Installed::Yes,
    };
    files::forget_previous(&node.root)?;
    Ok(installed)
}

/// It would stop following its folder, and could get no rendering, since it does not look for them in Secrets.
async fn refuse_an_old_package() -> Result<(), Diagnostic> {
    let mut version = Command::new(files::PACKAGED_BINARY);
    // An administrator's own unit may run a binary elsewhere.
    let output = program::run(version.arg("--version"), VERSION_DEADLINE).await;
    if output.is_ok_and(|output| output.stdout.starts_with(b"mcfgd 0.1.")) {
        let error = Diagnostic::error(
            "this host has mcfgd 0.1 from a package, which is too old for the chart",
        );
        return Err(error.help("upgrade the package, or remove it"));
    }
    Ok(())
}

fn are_alike(one: &Files, other: &Files) -> bool {
    let mut pairs = one.iter().zip(other);
    pairs.all(|((_, one), (_, other))| Item::alike(one.as_ref(), other.as_ref()))
}

/// The inner error says why the daemon does not work with these files.
async fn try_out(node: &LocalNode, version: &Files) -> Result<Result<(), String>, Diagnostic> {
    let lock = service::hold(node).await?;
    files::write(&node.root, version)?;
    node.systemd.enable(OWN_UNIT).await?;
    node.systemd.daemon_reload().await?;
    let started = service::run(node, Job::Restart).await?;
    drop(lock);
    Ok(match started {
        Ok(()) => service::settle(node).await,
        failed => failed,
    })
}

/// The pod's units would hide those of a package that was installed later.
async fn make_way_for_package(node: &LocalNode) -> Result<(), Diagnostic> {
    node.systemd.disable(OWN_UNIT).await?;
    files::remove(&node.root)?;
    node.systemd.enable(OWN_UNIT).await?;
    Ok(node.systemd.daemon_reload().await?)
}

/// If the daemon does not start, the pod's readiness goes on saying so.
async fn ensure_running(node: &LocalNode, is_stale: bool) -> Result<(), Diagnostic> {
    let unit = node.systemd.unit(OWN_UNIT).await?;
    let (job, _lock) = match unit.state {
        // An earlier pod may have edited the settings, and got no further.
        RunState::Running if !is_stale => (Job::Reload, None),
        _ => (Job::Restart, service::hold(node).await?),
    };
    if let Err(cause) = service::run(node, job).await? {
        tracing::error!("{cause}");
    }
    Ok(())
}
