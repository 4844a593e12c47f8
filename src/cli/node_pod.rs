//! `node-pod`, which the chart's DaemonSet runs.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use clap::Subcommand;
use mcfgd_analysis::settings::LogLevel;
use mcfgd_core::base::Diagnostic;
use mcfgd_node::{daemon, pod};

use super::{Error, Exit};

#[derive(Subcommand)]
pub enum Command {
    /// Put this binary on the host whose / is mounted at HOST, and watch its daemon
    Install { host: PathBuf },
    /// Give that host its own files back, and remove the daemon
    Uninstall { host: PathBuf },
    /// Fail, with the cause, unless the pod's work is done and holds
    Probe,
}

pub async fn run(command: &Command) -> Result<Exit, Error> {
    match command {
        Command::Install { host } => {
            let binary = std::env::current_exe().and_then(File::open);
            let binary = binary.map_err(cannot("read this program"))?;
            pod::install(binary, enter(host)?).await?;
        }
        Command::Uninstall { host } => pod::uninstall(enter(host)?).await?,
        Command::Probe => pod::Readiness::probe()?,
    }
    Ok(Exit::Done)
}

/// From here on the host's paths, links and D-Bus are this process's own, as they are for any other command.
fn enter(host: &Path) -> Result<pod::Readiness, Diagnostic> {
    daemon::log::start(LogLevel::Info);
    let readiness = pod::Readiness::create().map_err(cannot("write in the container"))?;
    std::os::unix::fs::chroot(host)
        .and_then(|()| std::env::set_current_dir("/"))
        .map_err(cannot(&format!("enter {}", host.display())))?;
    Ok(readiness)
}

fn cannot(doing: &str) -> impl FnOnce(io::Error) -> Diagnostic {
    move |cause| {
        Diagnostic::error(format!("cannot {doing}: {cause}"))
            .help("run this as the chart does: as root, in a privileged container")
    }
}
