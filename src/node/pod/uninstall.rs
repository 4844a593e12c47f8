//! Gives the host its own files back, and then removes the daemon and what it has stored.

use std::{fs, io, time::Duration};

use mcfgd_analysis::settings::{self, OWN_UNIT, Source};
use mcfgd_api::{ApiError, NODES, NodeObject};
use mcfgd_cluster::annotations::PROTECTED;
use mcfgd_core::{
    base::{Diagnostic, HostPath},
    model::GROUP,
    stored::{Activity, Record, RecordKind},
};
use mcfgd_engine::store::Store;
use mcfgd_host::{
    DiskError,
    systemd::{Job, RunState},
};
use serde_json::{Map, Value, json};
use tokio::time::sleep;

use super::{files, readiness::Readiness, service, source};
use crate::live::LocalNode;

/// No drop-in folder of mcfgd's own units applies to this name.
const COMMAND_UNIT: &str = "uninstall-mcfgd.service";
const RESULT: &str = "/run/uninstall-mcfgd.json";
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_secs(30);
/// The cause may quote a log, so it stays on the node.
const FAILED: &str = "`mcfgd reset` failed, and `mcfgd history` on the node says why; \
                      run it there until it passes, and then delete this pod";

/// The inner error says why the node keeps its daemon.
pub async fn run(
    node: &LocalNode,
    readiness: &mut Readiness,
) -> Result<Result<(), String>, Diagnostic> {
    let is_the_pods = files::has_own_unit();
    if !is_the_pods && node.settings.source != Source::Cluster {
        return Ok(Ok(()));
    }
    let binary = if is_the_pods {
        files::binary()
    } else {
        HostPath::clean(files::PACKAGED_BINARY)
    };
    // An earlier pod may have got as far as removing the binary.
    let has_daemon = node.root.outside(&binary).exists();
    if has_daemon {
        if let Err(cause) = reset(node, &binary, readiness).await? {
            return Ok(Err(cause));
        }
        service::run(node, Job::Stop)
            .await?
            .map_err(Diagnostic::error)?;
    }
    let (_, ledger) = Store::open(&node.root)?.load()?;
    if !ledger.owned.is_empty() {
        return Ok(Err(format!(
            "mcfgd still manages files here, and {} has their originals; run `mcfgd reset` on the node",
            settings::STATE
        )));
    }
    forget_annotations(node)
        .await
        .map_err(|error| Diagnostic::error(error.to_string()))?;
    if is_the_pods {
        node.systemd.disable(OWN_UNIT).await?;
        remove_state()?;
        source::set(&node.root, false)?;
        files::remove_if_empty(&HostPath::clean(settings::MANIFESTS))?;
        files::remove_if_empty(&HostPath::clean(settings::FOLDER))?;
        files::remove(&node.root)?;
        node.systemd.daemon_reload().await?;
    } else if has_daemon {
        leave_to_package(node, &binary).await?;
    } else {
        source::set(&node.root, false)?;
    }
    Ok(Ok(()))
}

/// Returns once there is nothing left to restore, and no change is under way. A Reboot ends this pod, and the next
/// one carries on.
async fn reset(
    node: &LocalNode,
    binary: &HostPath,
    readiness: &mut Readiness,
) -> Result<Result<(), String>, Diagnostic> {
    readiness.set(Err("giving the node its own files back".to_owned()))?;
    loop {
        let state = Store::open(&node.root)?.state()?;
        if state.journal().is_some() {
            sleep(LOOK_INTERVAL).await;
            continue;
        }
        // Another attempt would disrupt the node again, and one with a Reboot would do so for ever.
        let has_failed =
            |record: &Record| record.kind == RecordKind::Reset && !record.was_applied();
        if state.history.last().is_some_and(has_failed) {
            return Ok(Err(FAILED.to_owned()));
        }
        let report = command(node, binary, "reset").await?;
        let reason = [&report["reason"], &report["diagnostics"][0]["message"]]
            .into_iter()
            .find_map(|text| text.as_str().filter(|text| !text.is_empty()))
            .unwrap_or("`journalctl -u uninstall-mcfgd` on the node says why");
        match report["result"].as_str() {
            Some("unchanged" | "applied")
                if Store::open(&node.root)?.state()?.activity == Activity::Idle =>
            {
                return Ok(Ok(()));
            }
            Some("unchanged" | "applied" | "rebooting") => {}
            Some("rolledBack" | "failed") => return Ok(Err(FAILED.to_owned())),
            _ => readiness.set(Err(format!("`mcfgd reset` has changed nothing: {reason}")))?,
        }
        sleep(RETRY_INTERVAL).await;
    }
}

/// Runs the host's own mcfgd, whose release wrote the state. It is a service, so that it outlives this pod.
async fn command(node: &LocalNode, binary: &HostPath, name: &str) -> Result<Value, Diagnostic> {
    let end = async || {
        while node.systemd.unit(COMMAND_UNIT).await?.state != RunState::Stopped {
            sleep(LOOK_INTERVAL).await;
        }
        Ok::<(), Diagnostic>(())
    };
    // An earlier pod's may still run.
    end().await?;
    let script =
        format!("install -m600 /dev/null {RESULT} && exec {binary} {name} -o json >{RESULT}");
    let words = ["/bin/sh", "-c", &script].map(str::to_owned);
    node.systemd.spawn(COMMAND_UNIT, &words).await?;
    end().await?;
    let path = HostPath::clean(RESULT);
    let printed = fs::read(RESULT).map_err(DiskError::of("read", &path))?;
    fs::remove_file(RESULT).map_err(DiskError::of("remove", &path))?;
    // A command that was killed has printed nothing, and the caller tries again.
    Ok(serde_json::from_slice(&printed).unwrap_or_default())
}

/// Otherwise, after another install, every node would apply its old assignment at the same moment.
async fn forget_annotations(node: &LocalNode) -> Result<(), ApiError> {
    const TRIED: &str = "remove mcfgd's annotations from the Node";
    let api = node.connection().api().await?;
    let object = api.client.get::<NodeObject>(TRIED, NODES, api.name());
    let Some(object) = object.await? else {
        return Ok(());
    };
    // A later controller needs `PROTECTED` to take back what an earlier one told the autoscalers.
    let is_own = |key: &String| key.starts_with(&format!("{GROUP}/")) && key != PROTECTED;
    let keys = object.metadata.annotations.into_keys().filter(is_own);
    let annotations = Map::from_iter(keys.map(|key| (key, Value::Null)));
    let patch = json!({"metadata": {"annotations": annotations}});
    let patched = api
        .client
        .patch::<NodeObject>(TRIED, NODES, api.name(), &patch);
    patched.await.map(drop)
}

/// The state folder moves aside first, since half of it would count as damaged. A mount point cannot, and is emptied.
fn remove_state() -> Result<(), DiskError> {
    let aside = format!("{}.removed", settings::STATE);
    empty(&aside)?;
    if let Err(cause) = fs::rename(settings::STATE, &aside) {
        tracing::debug!("cannot move {} aside: {cause}", settings::STATE);
    }
    for folder in [aside.as_str(), settings::STATE, settings::RUNTIME] {
        empty(folder)?;
    }
    Ok(())
}

fn empty(folder: &str) -> Result<(), DiskError> {
    use io::ErrorKind::{NotFound, ResourceBusy};
    fs::remove_dir_all(folder).or_else(|error| match error.kind() {
        NotFound | ResourceBusy => Ok(()),
        _ => Err(DiskError::of("remove", &HostPath::clean(folder))(error)),
    })
}

/// The package stays, and its daemon follows the manifest folder again. If that has manifests, the reset's pause stays
/// too, or they would be applied at once.
async fn leave_to_package(node: &LocalNode, binary: &HostPath) -> Result<(), Diagnostic> {
    let has_manifests =
        fs::read_dir(settings::MANIFESTS).is_ok_and(|mut names| names.next().is_some());
    if !has_manifests {
        command(node, binary, "resume").await?;
    }
    source::set(&node.root, false)?;
    service::run(node, Job::Restart)
        .await?
        .map_err(Diagnostic::error)
}
