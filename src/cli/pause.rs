//! `pause` and `resume`.

use serde_json::json;

use super::{Error, Exit, Global, print};
use crate::reconcile;

pub async fn pause(global: &Global) -> Result<Exit, Error> {
    let changed = !reconcile::pause(&global.node_with(|event| print::progress(&event))?).await?;
    let said = if changed {
        "Paused. Only an automatic rollback changes this node until `mcfgd resume`."
    } else {
        "Paused already."
    };
    Ok(tell(global, true, changed, said))
}

pub async fn resume(global: &Global) -> Result<Exit, Error> {
    let changed = reconcile::resume(&global.node_with(|event| print::progress(&event))?).await?;
    let said = if changed {
        "Resumed. The daemon, or the next `mcfgd apply`, follows the manifests again."
    } else {
        "Neither paused nor held."
    };
    Ok(tell(global, false, changed, said))
}

fn tell(global: &Global, paused: bool, changed: bool, said: &str) -> Exit {
    if global.json() {
        print::json(&json!({ "paused": paused, "changed": changed }));
    } else {
        print::out(&format!("{said}\n"));
    }
    Exit::Done
}
