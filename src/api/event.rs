//! Events, as `core/v1`: a node's credentials cannot create those of `events.k8s.io`.

use jiff::Timestamp;
use mcfgd_core::base::text::shorten;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{ApiError, Client};

/// The API server's limit for a message of the newer kind of event, which tools assume for both.
const LONGEST_MESSAGE: usize = 1024;

impl Client {
    /// `subject` is an ObjectReference to an object that has no namespace.
    pub async fn event(
        &self,
        subject: Value,
        warning: bool,
        reason: &str,
        message: &str,
    ) -> Result<(), ApiError> {
        let now = format!("{:.0}", Timestamp::now());
        let event = json!({
            "metadata": {"generateName": "mcfgd-"},
            "involvedObject": subject,
            "type": if warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": shorten(message, LONGEST_MESSAGE),
            "source": {"component": "mcfgd"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        self.create(
            "record an event",
            "/api/v1/namespaces/default/events",
            &event,
        )
        .await
        .map(|IgnoredAny| ())
    }
}
