//! Leader election by a Lease.

use std::time::Duration;

use jiff::Timestamp;
use mcfgd_api::{ApiError, Client};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

pub const NAMESPACE: &str = "kube-system";
pub const NAME: &str = "mcfgd-controller";

/// A Lease that has not changed for this long is free. Each controller times that itself, so clocks need not agree.
const DURATION: Duration = Duration::from_secs(15);
/// A leader that could not renew for this long stops, well before another may start.
const GIVE_UP: Duration = Duration::from_secs(10);
const RENEW: Duration = Duration::from_secs(4);
const RETRY: Duration = Duration::from_secs(1);

pub struct Lease {
    identity: String,
    seen: Option<Seen>,
}

/// The Lease's spec as last read, and since when it has not changed.
struct Seen {
    spec: Value,
    since: Instant,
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

    /// Returns when this process must stop leading.
    pub async fn keep(&mut self, client: &Client, mut renewed: Instant) -> ApiError {
        let lost = |cause| ApiError::new("keep the Lease", cause);
        let mut pause = RENEW;
        loop {
            let renewal = async {
                sleep(pause).await;
                let asked = Instant::now();
                let is_ours = self.claim(client).await?;
                Ok::<_, ApiError>(is_ours.then_some(asked))
            };
            match timeout_at(renewed + GIVE_UP, renewal).await {
                Ok(Ok(Some(asked))) => {
                    renewed = asked;
                    pause = RENEW;
                }
                Ok(Ok(None)) => return lost("another controller has it"),
                Ok(Err(error)) => {
                    tracing::warn!("{error}");
                    pause = RETRY;
                }
                Err(_) => return lost("it was not renewed in time"),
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
