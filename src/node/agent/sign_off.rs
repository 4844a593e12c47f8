//! Says on the Node that the daemon has stopped, for a daemon that could not say so itself.

use jiff::Timestamp;
use mcfgd_api::{ApiError, Connection, NODES, NodeObject};
use mcfgd_cluster::annotations::Annotated;
use mcfgd_core::model::NodeReport;
use tokio::time::timeout;

use super::FLUSH_TIMEOUT;

/// It gives up soon, since the daemon's restart waits for it.
pub async fn sign_off(connection: &Connection) -> Result<(), ApiError> {
    const TRIED: &str = "report that the daemon has stopped";
    let work = async {
        let api = connection.api().await?;
        let node = api
            .client
            .get::<NodeObject>(TRIED, NODES, api.name())
            .await?;
        let Some(mut report) = node.and_then(|node| NodeReport::read(&node.metadata)) else {
            return Ok(());
        };
        let Some(agent) = report.agent.as_mut().filter(|agent| !agent.has_stopped) else {
            return Ok(());
        };
        agent.has_stopped = true;
        let patch = report.patch(None, Timestamp::now());
        api.client
            .patch::<NodeObject>(TRIED, NODES, api.name(), &patch)
            .await
            .map(drop)
    };
    timeout(FLUSH_TIMEOUT, work)
        .await
        .unwrap_or_else(|_| Err(ApiError::new(TRIED, "the API server is too slow")))
}
