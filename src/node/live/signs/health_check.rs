//! The checks in `spec.healthChecks`. One that passed before a change must pass after it.

use std::time::Duration;

use futures_util::{FutureExt, future::join_all};
use mcfgd_analysis::plan::Plan;
use mcfgd_api::ApiError;
use mcfgd_core::{
    base::text,
    model::{HealthCheck, Selector, Test},
    stored::{CheckBaseline, Doubt, Failure, Sign},
};
use mcfgd_engine::gate::{Look, Series};
use mcfgd_host::{
    health,
    program::{self, Command},
};
use tokio::{net::TcpStream, time::timeout};

use super::{
    Finding,
    watch::{Gate, every},
};
use crate::live::node::LocalNode;

const INTERVAL: Duration = Duration::from_secs(1);
/// The same for the daemon and for a command, so that a check gives both the same answer.
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Why a check did not pass. It quotes nothing that a command or a server has said.
#[derive(Debug, thiserror::Error)]
enum CheckError {
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Api(#[from] ApiError),
}

pub async fn before(node: &LocalNode, plan: &Plan) -> Vec<CheckBaseline> {
    let checks = plan.ledger.rendering.policies.health_checks.iter();
    let runs = checks.map(async |(name, check)| CheckBaseline {
        name: name.clone(),
        check: check.clone(),
        passed: run(node, check).await.is_ok(),
    });
    join_all(runs).await
}

pub fn after(gate: Gate) -> Vec<Series> {
    let checks = gate.baseline.health_checks.iter();
    let asked = checks.filter(|known| known.passed || !gate.terms.has_old_files());
    asked
        .map(|known| {
            every(
                Sign::HealthCheck(known.name.clone()),
                INTERVAL,
                async move || Ok(look(gate, known).await),
            )
        })
        .collect()
}

async fn look(gate: Gate<'_>, known: &CheckBaseline) -> Look {
    // A change may take some seconds to break what a check looks at, so only a run after `settleTime` counts.
    let has_settled = gate.has_settled();
    let name = &known.name;
    let sign = Sign::HealthCheck(name.clone());
    match run(gate.node, &known.check).await {
        _ if !has_settled => Look::Settling,
        Ok(()) => Look::Good,
        Err(CheckError::Api(error)) if known.passed => gate.silence(&error),
        Err(why) if known.passed => {
            let cause = gate.late(&format!("the health check {name} did not pass again"));
            Look::Awaited(Failure::of(sign, format!("{cause}: {why}")))
        }
        Err(why) => Look::Doubted(Doubt::new(
            sign,
            format!("the health check {name} fails, as it did before the change: {why}"),
        )),
    }
}

pub async fn check(gate: Gate<'_>, name: &str) -> Finding {
    match gate
        .baseline
        .health_checks
        .iter()
        .find(|known| known.name == name)
    {
        Some(known) => run(gate.node, &known.check)
            .await
            .map_err(|why| format!("the health check {name} fails: {why}")),
        None => Ok(()),
    }
}

/// Runs a check once.
async fn run(node: &LocalNode, check: &HealthCheck) -> Result<(), CheckError> {
    let test = match &check.test {
        // The API client keeps the time itself, so that its silence is not taken for the pods' failure.
        Test::PodsReady {
            namespace,
            selector,
        } => {
            return pods_ready(node, namespace, selector, check.timeout).await;
        }
        Test::Exec(words) => exec(words).boxed_local(),
        Test::HttpGet { url, headers } => async {
            match health::get(url, headers).await? {
                status if status.is_success() || status.is_redirection() => Ok(()),
                status => Err(format!("the answer was {status}")),
            }
        }
        .boxed_local(),
        Test::TcpSocket { host, port } => async {
            let connection = TcpStream::connect((host.as_str(), *port)).await;
            connection.map(drop).map_err(|cause| cause.to_string())
        }
        .boxed_local(),
    };
    let seconds = check.timeout.as_secs();
    let late = |_| Err(format!("it took more than {seconds} s (timeoutSeconds)"));
    let result = timeout(check.timeout, test).await.unwrap_or_else(late);
    result.map_err(CheckError::Failed)
}

/// It is killed when the caller gives it up.
async fn exec(words: &[String]) -> Result<(), String> {
    let (name, arguments) = words.split_first().ok_or("it has no command")?;
    let mut command = Command::new(name);
    command
        .args(arguments)
        .env_clear()
        .env("PATH", PATH)
        .current_dir("/");
    match program::run_silently(&mut command).await {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{name} ended with {status}")),
        Err(cause) => Err(format!("cannot run {name}: {cause}")),
    }
}

async fn pods_ready(
    node: &LocalNode,
    namespace: &str,
    selector: &Selector,
    patience: Duration,
) -> Result<(), CheckError> {
    let mut api = node.required_api().await?;
    api.client = api.client.with_timeout(patience);
    let pods = api.select_pods(namespace, selector).await?;
    if pods.is_empty() {
        return Err(CheckError::Failed(
            "no pod on this node matches it".to_owned(),
        ));
    }
    let unready = Vec::from_iter(
        pods.iter()
            .filter(|pod| !pod.status.is_ready())
            .map(|pod| pod.full_name()),
    );
    if unready.is_empty() {
        Ok(())
    } else {
        Err(CheckError::Failed(format!(
            "not Ready: {}",
            text::list(unready)
        )))
    }
}
