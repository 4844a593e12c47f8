//! Warns before the certificate of a controller on a host expires. Nothing renews it by itself.

use std::{path::PathBuf, time::Duration};

use jiff::{SignedDuration, Timestamp};
use mcfgd_api::{Client, certificate_expiry};
use mcfgd_core::manifest::{CLUSTER, ObjectKind};
use serde_json::json;

use super::metrics::Metrics;
use crate::object::api_version;

const NOTICE: SignedDuration = SignedDuration::from_hours(31 * 24);
/// The API server keeps an event for this long.
const INTERVAL: Duration = Duration::from_hours(1);

pub async fn watch(kubeconfig: PathBuf, metrics: Metrics) {
    loop {
        let expiry = certificate_expiry(&kubeconfig);
        metrics.show_expiry(expiry);
        if let Some(expiry) = expiry.filter(|at| at.duration_since(Timestamp::now()) < NOTICE) {
            let message = format!(
                "the controller's certificate in {} is valid only until {}, and no change rolls out after that; \
                 replace the file with the output of `kubeadm kubeconfig user --client-name mcfgd-controller`",
                kubeconfig.display(),
                expiry.strftime("%F"),
            );
            tracing::warn!("{message}");
            let kind = ObjectKind::MachineConfiguration;
            let subject = json!({"apiVersion": api_version(), "kind": kind, "name": CLUSTER});
            let record = async {
                let client = Client::connect(&kubeconfig).await?;
                let is_warning = true;
                client
                    .event(subject, is_warning, "CertificateExpiring", &message)
                    .await
            };
            if let Err(error) = record.await {
                tracing::warn!("{error}");
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}
