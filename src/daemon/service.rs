//! Being a systemd service: logs, readiness, the status line and the watchdog.

use std::io;

use sd_notify::NotifyState;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::base::text::printable;

const LONGEST_STATUS: usize = 500;

/// To the journal, with fields, under systemd; otherwise to standard error.
pub fn start_logging() {
    // Libraries' own records may quote requests, and so contents.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), tracing::Level::INFO);
    let journal = std::env::var_os("JOURNAL_STREAM").and_then(|_| tracing_journald::layer().ok());
    let layer = match journal {
        Some(journal) => journal.with_field_prefix(Some("MCFGD".to_owned())).boxed(),
        None => tracing_subscriber::fmt::layer()
            .with_writer(io::stderr)
            .with_target(false)
            .boxed(),
    };
    tracing_subscriber::registry()
        .with(layer.with_filter(ours))
        .init();
}

/// Tells systemd that the service is up, and from then on that its one thread is not hung.
pub fn announce() {
    notify(NotifyState::Ready);
    if let Some(timeout) = sd_notify::watchdog_enabled() {
        tokio::spawn(async move {
            loop {
                notify(NotifyState::Watchdog);
                tokio::time::sleep(timeout / 3).await;
            }
        });
    }
}

pub fn show(status: &str) {
    notify(NotifyState::Status(
        &printable(status)
            .chars()
            .take(LONGEST_STATUS)
            .collect::<String>(),
    ));
}

pub fn notify(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}
