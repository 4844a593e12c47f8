//! The checks in `spec.healthChecks`. One that passed before a change must pass after it.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::{FutureExt, future::join_all};
use mcfgd_analysis::plan::{Cause, Plan};
use mcfgd_api::ApiError;
use mcfgd_core::{
    base::text,
    model::{HealthCheck, Selector, Test},
    stored::{Baseline, CheckBaseline, Failure, Subject, Unverified},
};
use mcfgd_host::{
    health,
    program::{self, Command},
};
use tokio::{net::TcpStream, time::timeout};

use super::{
    api::silence,
    probe::{Gate, Look, Looks, Occasion, Probe, every},
};
use crate::reconcile::{fault::Fault, node::LocalNode};

const INTERVAL: Duration = Duration::from_secs(1);
/// The same for the daemon and for a command, so that a check gives both the same answer.
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub struct HealthChecks;

/// Why a check did not pass. It quotes nothing that a command or a server has said.
#[derive(Debug, thiserror::Error)]
pub enum CheckError {
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Api(#[from] ApiError),
}

#[async_trait(?Send)]
impl Probe for HealthChecks {
    async fn before(
        &self,
        node: &LocalNode,
        plan: &Plan,
        baseline: &mut Baseline,
    ) -> Result<(), Fault> {
        let only_repairs = !plan.changes.is_empty()
            && plan
                .changes
                .iter()
                .all(|change| change.cause != Cause::Desired);
        if only_repairs && plan.actions.is_empty() {
            return Ok(());
        }
        let runs =
            plan.ledger
                .rendering
                .policies
                .health_checks
                .iter()
                .map(async |(name, check)| CheckBaseline {
                    name: name.clone(),
                    check: check.clone(),
                    passed: run(node, check).await.is_ok(),
                });
        baseline.health_checks = join_all(runs).await;
        Ok(())
    }

    fn after<'a>(&self, gate: &'a Gate) -> Vec<Looks<'a>> {
        let must_pass =
            |known: &&CheckBaseline| known.passed || !gate.terms.occasion.has_old_files();
        let watch =
            |known: &'a CheckBaseline| every(INTERVAL, async move || Ok(look(gate, known).await));
        gate.baseline
            .health_checks
            .iter()
            .filter(must_pass)
            .map(watch)
            .collect()
    }

    fn is_passive(&self, baseline: &Baseline) -> bool {
        baseline.health_checks.is_empty()
    }
}

async fn look(gate: &Gate<'_>, known: &CheckBaseline) -> Look {
    // A change may take some seconds to break what a check looks at, so only a run after `settleTime` counts.
    let has_settled = gate.has_settled() || gate.terms.occasion == Occasion::Recheck;
    let name = &known.name;
    match run(gate.node, &known.check).await {
        _ if !has_settled => Look::Settling,
        Ok(()) => Look::Good,
        Err(CheckError::Api(error)) if known.passed => silence(gate, &error),
        Err(why) if known.passed => {
            let cause = gate.late(&format!("the health check {name} did not pass again"));
            Look::Awaited(Failure::of_change(format!("{cause}: {why}"), None))
        }
        Err(why) => {
            let note = format!("the health check {name} fails, as it did before the change: {why}");
            Look::Unverified(Unverified::new(Subject::HealthCheck(name.clone()), note))
        }
    }
}

/// Runs a check once.
pub async fn run(node: &LocalNode, check: &HealthCheck) -> Result<(), CheckError> {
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
