//! For `cluster history` and `cluster rollback`.

use mcfgd_api::Client;
use mcfgd_core::base::{Diagnostic, text};
use serde::Serialize;

use super::{
    failed,
    request::{ask, find},
};
use crate::{
    crd::{HistoryEntry, PoolStatus},
    requests::{Requests, Rollback},
    view::View,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub pool: String,
    /// The rendering that the nodes have, or are being moved to.
    pub desired_config: Option<String>,
    /// While a rollback holds the pool: what its objects render to.
    pub rolled_back_from: Option<String>,
    /// The latest first.
    pub history: Vec<HistoryEntry>,
}

pub async fn history(client: &Client, pool: &str) -> Result<History, Diagnostic> {
    let (view, _) = View::load_objects(client).await.map_err(failed)?;
    let stored = find(&view, pool)?;
    let status: PoolStatus = stored.status();
    Ok(History {
        pool: pool.to_owned(),
        desired_config: status.desired_configuration.map(|desired| desired.name),
        rolled_back_from: stored
            .requests
            .rollback
            .as_ref()
            .map(|rollback| rollback.from.clone()),
        history: status.history,
    })
}

/// Asks the controller to move the pool to `wanted`, or else one step back. The result has `to` equal to `from` if
/// the pool now follows its objects again.
pub async fn roll_back(
    client: &Client,
    pool: &str,
    wanted: Option<&str>,
) -> Result<Rollback, Diagnostic> {
    ask(client, pool, |view, status, requests: &mut Requests| {
        let rollback = choose(pool, status, requests.rollback.as_ref(), wanted)?;
        let is_hold = rollback.to != rollback.from;
        if is_hold && !view.has_rendering(&rollback.to) {
            let message = format!("the MachineConfig {} has been deleted", rollback.to);
            return Err(
                Diagnostic::error(message).help("name another rendering, or revert the objects")
            );
        }
        requests.rollback = is_hold.then(|| rollback.clone());
        Ok(rollback)
    })
    .await
}

fn choose(
    pool: &str,
    status: &PoolStatus,
    current: Option<&Rollback>,
    wanted: Option<&str>,
) -> Result<Rollback, Diagnostic> {
    let desired = status
        .desired_configuration
        .as_ref()
        .map_or("", |desired| &desired.name);
    let from = current.map_or(desired, |rollback| &rollback.from);
    let mut verified = status.history.iter().map(|entry| entry.name.as_str());
    let to = match wanted {
        Some(wanted) => verified.chain([from]).find(|name| *name == wanted),
        // A pool that is rolled back already goes one step further.
        None if current.is_some() => verified
            .skip_while(|name| *name != desired)
            .find(|name| *name != desired && *name != from),
        None => verified.find(|name| *name != desired),
    };
    let to = to.filter(|to| !to.is_empty()).ok_or_else(|| {
        let missing = match wanted {
            Some(wanted) => format!("has not verified {}", text::brief(wanted)),
            None => "has no earlier rendering".to_owned(),
        };
        let remedy = format!("`mcfgd cluster history {pool}` lists those that it keeps");
        Diagnostic::error(format!("the pool {pool} {missing}")).help(remedy)
    })?;
    Ok(Rollback {
        to: to.to_owned(),
        from: from.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rollback_goes_to_a_verified_rendering_and_then_further_back() {
        for (case, desired, history, from, wanted, expected) in [
            ("one step", "3", "3 2 1", None, None, Some("3>2")),
            ("from a trial", "4", "3 2 1", None, None, Some("4>3")),
            ("a second step", "2", "3 2 1", Some("3"), None, Some("3>1")),
            ("a third step", "2", "4 3 2 1", Some("4"), None, Some("4>1")),
            ("no step is left", "1", "3 2 1", Some("3"), None, None),
            ("by name", "3", "3 2 1", None, Some("1"), Some("3>1")),
            (
                "forward again",
                "3",
                "3 2 1",
                Some("4"),
                Some("4"),
                Some("4>4"),
            ),
            ("never verified", "3", "3 2 1", None, Some("9"), None),
            ("nothing earlier", "1", "1", None, None, None),
        ] {
            let entry = |name| json!({"name": name, "verifiedAt": "2026-01-01T00:00:00Z", "paths": [], "pathCount": 0});
            let status = json!({
                "desiredConfiguration": {"name": desired, "source": []},
                "history": Vec::from_iter(history.split(' ').map(entry)),
            });
            let current = from.map(|from: &str| Rollback {
                to: desired.to_owned(),
                from: from.to_owned(),
            });
            let status = serde_json::from_value(status).unwrap();
            let chosen = choose("worker", &status, current.as_ref(), wanted).ok();
            let chosen = chosen.map(|rollback| format!("{}>{}", rollback.from, rollback.to));
            assert_eq!(chosen.as_deref(), expected, "{case}");
        }
    }
}
