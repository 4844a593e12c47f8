//! `controller`.

use std::{io, path::PathBuf};

use clap::Args;
use tokio::signal::unix::{SignalKind, signal};

use super::{Error, Exit, print};
use crate::{
    base::{Diagnostic, Diagnostics},
    cluster, daemon,
    host::{self, facts},
    settings::{self, Settings},
};

#[derive(Args)]
pub struct Arguments {
    /// A kubeconfig for the user mcfgd-controller
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
}

pub async fn run(arguments: &Arguments) -> Result<Exit, Error> {
    let mut found = Diagnostics::default();
    let Settings {
        kubelet: rules,
        log_level,
        ..
    } = own_settings(&mut found);
    print::diagnostics(&found);
    if found.has_errors() {
        return Ok(Exit::Refused);
    }
    daemon::log::start(log_level);
    let listen = |kind| {
        signal(kind).map_err(|cause: io::Error| Diagnostic::error(format!("cannot start: {cause}")))
    };
    let (mut terminate, mut interrupt) = (
        listen(SignalKind::terminate())?,
        listen(SignalKind::interrupt())?,
    );
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    cluster::run_controller(&arguments.kubeconfig, &facts::hostname(), &rules, stop)
        .await
        .map_err(|error| {
            Diagnostic::error(error.to_string())
                .help("`kubeadm kubeconfig user --client-name mcfgd-controller` prints one")
        })?;
    Ok(Exit::Done)
}

/// Not through `Root`, whose `openat2` fails under the unit's `RestrictSUIDSGID`.
fn own_settings(found: &mut Diagnostics) -> Settings {
    let file =
        Some(PathBuf::from(settings::FILE)).filter(|file| !matches!(file.try_exists(), Ok(false)));
    host::read_settings(file, found).unwrap_or_default()
}
