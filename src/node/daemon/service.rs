//! Being a systemd service: readiness, the status line and the watchdog.

use mcfgd_core::base::text::printable;
use sd_notify::NotifyState;

const LONGEST_STATUS: usize = 500;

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
