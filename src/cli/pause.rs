//! `pause` and `resume`.

use mcfgd_node::live;
use serde_json::{Value, json};

use super::{Error, Exit, Global, print};

pub async fn pause(global: &Global) -> Result<Exit, Error> {
    let changed = !live::pause(&global.node_with(|event| print::progress(&event))?).await?;
    let said = if changed {
        "Paused. Only an automatic rollback changes this node until `mcfgd resume`."
    } else {
        "Paused already."
    };
    Ok(tell(
        global,
        json!({ "paused": true, "changed": changed }),
        said,
    ))
}

pub async fn resume(global: &Global) -> Result<Exit, Error> {
    let changed = live::resume(&global.node_with(|event| print::progress(&event))?).await?;
    let said = if changed {
        "Resumed. The daemon, or the next `mcfgd apply`, follows the manifests again."
    } else {
        "Neither paused nor held."
    };
    Ok(tell(
        global,
        json!({ "paused": false, "changed": changed }),
        said,
    ))
}

fn tell(global: &Global, result: Value, said: &str) -> Exit {
    if global.json() {
        print::json(&result);
    } else {
        print::out(&format!("{said}\n"));
    }
    Exit::Done
}
