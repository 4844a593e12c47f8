//! `controller`.

use std::{io, net::SocketAddr, path::PathBuf};

use clap::Args;
use mcfgd_analysis::settings::{self, Settings};
use mcfgd_cluster::Workers;
use mcfgd_core::base::{Diagnostic, Diagnostics};
use mcfgd_host::facts;
use mcfgd_node::daemon;
use tokio::signal::unix::{SignalKind, signal};

use super::{Error, Exit, print};

#[derive(Args)]
pub struct Arguments {
    /// A kubeconfig for the user mcfgd-controller; in a pod, the default is its ServiceAccount
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Serve /metrics, /healthz and /readyz there, as in 127.0.0.1:9478
    #[arg(long, value_name = "ADDRESS")]
    metrics_address: Option<SocketAddr>,
    /// If there is no worker pool, create it for every Linux node outside the control plane, labelled or not
    #[arg(long)]
    all_workers: bool,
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
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let metrics = mcfgd_cluster::ControllerMetrics::default();
    if let Some(address) = arguments.metrics_address {
        let pages = daemon::listener::Pages {
            registry: metrics.registry.clone(),
            is_ready: Some(metrics.is_ready.clone()),
        };
        tokio::spawn(daemon::listener::serve(pages, address));
    }
    let workers = if arguments.all_workers {
        Workers::All
    } else {
        Workers::Labelled
    };
    let kubeconfig = arguments.kubeconfig.as_deref();
    mcfgd_cluster::run_controller(kubeconfig, &facts::hostname(), &rules, workers, &metrics, stop)
        .await
        .map_err(|error| {
            Diagnostic::error(error.to_string())
                .help("give --kubeconfig what `kubeadm kubeconfig user --client-name mcfgd-controller` prints")
        })?;
    Ok(Exit::Done)
}

/// Not through `Root`, whose `openat2` fails under the unit's `RestrictSUIDSGID`.
fn own_settings(found: &mut Diagnostics) -> Settings {
    let file =
        Some(PathBuf::from(settings::FILE)).filter(|file| !matches!(file.try_exists(), Ok(false)));
    mcfgd_host::read_settings(file, found).unwrap_or_default()
}
