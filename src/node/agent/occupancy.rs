//! Tells the controller whether this node would make a good canary. The controller may not read pods.

use mcfgd_api::{ApiError, Metadata, NodeApi};
use mcfgd_cluster::{
    Occupancy,
    annotations::{self, OCCUPANCY},
};
use serde_json::json;

/// Writes only a change.
pub async fn publish(api: &NodeApi, node: &Metadata) -> Result<(), ApiError> {
    let load = api.load().await?;
    let occupancy = if !load.has_room {
        Occupancy::Full
    } else if load.has_workload {
        Occupancy::Partial
    } else {
        Occupancy::Empty
    };
    if annotations::word(node, OCCUPANCY) == Some(occupancy) {
        return Ok(());
    }
    api.annotate(OCCUPANCY, json!(occupancy).as_str()).await
}
