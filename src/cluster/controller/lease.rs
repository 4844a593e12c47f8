//! Leader election by a Lease.

use std::{path::Path, thread, time::Duration};

use jiff::Timestamp;
use mcfgd_api::{ApiError, Client};
use serde_json::{Value, json};
use tokio::{
    runtime,
    sync::watch,
    time::{Instant, sleep, timeout_at},
};

pub const NAMESPACE: &str = "kube-system";
pub const NAME: &str = "mcfgd-controller";

/// A Lease that has not changed for this long is free. Each controller times that itself, so clocks need not agree.
const DURATION: Duration = Duration::from_secs(15);
/// A leader that could not renew for this long stops, well before another may start.
const GIVE_UP: Duration = Duration::from_secs(10);
const RENEW: Duration = Duration::from_secs(4);
const RETRY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Lease {
    identity: String,
    seen: Option<Seen>,
}

/// The Lease's spec as last read, and since when it has not changed.
#[derive(Clone)]
struct Seen {
    spec: Value,
    since: Instant,
}

/// When the Lease was last renewed, or why it no longer is.
type Renewal = Result<Instant, ApiError>;

fn lost(cause: impl ToString) -> ApiError {
    ApiError::new("keep the Lease", cause.to_string())
}

fn collection() -> String {
    format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases")
}

impl Lease {
    pub fn new(hostname: &str) -> Self {
        Self {
            identity: format!("{hostname}_{:08x}", fastrand::u32(..)),
            seen: None,
        }
    }

    /// Returns when this process leads, with the instant from which that counts.
    pub async fn acquire(&mut self, client: &Client) -> Result<Instant, ApiError> {
        loop {
            let asked = Instant::now();
            if self.claim(client).await? {
                return Ok(asked);
            }
            sleep(2 * RETRY).await;
        }
    }

    /// Returns when this process must stop leading. The renewals have a thread and a connection of their own, since
    /// rendering can keep the caller's thread busy for longer than the Lease lasts.
    pub async fn keep(&self, kubeconfig: Option<&Path>, since: Instant) -> ApiError {
        let (sender, mut renewals) = watch::channel(Ok(since));
        let (lease, kubeconfig) = (self.clone(), kubeconfig.map(Path::to_owned));
        let renew = move || {
            match runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(async {
                tokio::select! {
                    () = sender.closed() => {}
                    error = lease.renew(kubeconfig.as_deref(), &sender) => drop(sender.send_replace(Err(error))),
                }
            }),
            Err(error) => _ = sender.send_replace(Err(lost(error))),
        }
        };
        if let Err(error) = thread::Builder::new().name("lease".to_owned()).spawn(renew) {
            return lost(error);
        }
        loop {
            let renewed = match renewals.borrow_and_update().clone() {
                Ok(renewed) => renewed,
                Err(error) => return error,
            };
            if !matches!(
                timeout_at(renewed + GIVE_UP, renewals.changed()).await,
                Ok(Ok(()))
            ) {
                return lost("it was not renewed in time");
            }
        }
    }

    async fn renew(
        mut self,
        kubeconfig: Option<&Path>,
        renewals: &watch::Sender<Renewal>,
    ) -> ApiError {
        let client = match super::connect(kubeconfig).await {
            Ok(client) => client,
            Err(error) => return error,
        };
        let mut pause = RENEW;
        loop {
            sleep(pause).await;
            let asked = Instant::now();
            pause = RENEW;
            match self.claim(&client).await {
                Ok(true) => _ = renewals.send_replace(Ok(asked)),
                Ok(false) => return lost("another controller has it"),
                Err(error) => {
                    tracing::warn!("{error}");
                    pause = RETRY;
                }
            }
        }
    }

    /// Lets another controller take over at once.
    pub async fn release(&self, client: &Client) -> Result<(), ApiError> {
        let Some(lease) = client
            .get::<Value>("read the Lease", &collection(), NAME)
            .await?
        else {
            return Ok(());
        };
        if lease["spec"]["holderIdentity"] == self.identity {
            let version = &lease["metadata"]["resourceVersion"];
            let patch =
                json!({"metadata": {"resourceVersion": version}, "spec": {"holderIdentity": null}});
            client
                .patch::<Value>("release the Lease", &collection(), NAME, &patch)
                .await?;
        }
        Ok(())
    }

    /// Takes or renews the Lease. Returns false if another controller has it.
    async fn claim(&mut self, client: &Client) -> Result<bool, ApiError> {
        let mut claim = json!({"metadata": {"name": NAME}, "spec": {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": DURATION.as_secs(),
            "renewTime": format!("{:.6}", Timestamp::now()),
        }});
        let written = match client
            .get::<Value>("read the Lease", &collection(), NAME)
            .await?
        {
            None => {
                client
                    .create::<Value>("create the Lease", &collection(), &claim)
                    .await
            }
            Some(lease) if self.may_take(&lease["spec"], Instant::now()) => {
                claim["metadata"]["resourceVersion"] = lease["metadata"]["resourceVersion"].clone();
                client
                    .patch("renew the Lease", &collection(), NAME, &claim)
                    .await
            }
            Some(_) => return Ok(false),
        };
        match written {
            Err(error) if error.is_conflict() => Ok(false),
            written => written.map(|_| true),
        }
    }

    fn may_take(&mut self, spec: &Value, now: Instant) -> bool {
        let since = match &self.seen {
            Some(seen) if seen.spec == *spec => seen.since,
            _ => now,
        };
        self.seen = Some(Seen {
            spec: spec.clone(),
            since,
        });
        let holder = spec["holderIdentity"].as_str().unwrap_or_default();
        holder.is_empty() || holder == self.identity || now.duration_since(since) >= DURATION
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_holder_is_displaced_only_after_a_silence() {
        let mut lease = Lease::new("me");
        let start = Instant::now();
        let mut may_take = |holder: &str, renewed: u8, second| {
            lease.may_take(
                &json!({"holderIdentity": holder, "renewTime": renewed}),
                start + Duration::from_secs(second),
            )
        };
        assert!(may_take("", 0, 0));
        assert!(!may_take("other", 1, 0));
        assert!(!may_take("other", 2, 20));
        assert!(!may_take("other", 2, 34));
        assert!(may_take("other", 2, 35));
    }
}
