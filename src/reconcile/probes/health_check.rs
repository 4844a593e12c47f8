//! The checks in `spec.healthChecks`. One that passed before a change must pass after it.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::{net::TcpStream, time::timeout};

use super::probe::{Gate, Look, Looks, Occasion, Probe, every};
use crate::{
    base::text,
    host::{
        health,
        program::{self, Command},
    },
    model::{HealthCheck, Selector, Test},
    plan::{Cause, Plan},
    reconcile::{fault::Fault, node::Node},
    store::{Baseline, CheckBaseline, Failure, Subject, Unverified},
};

const INTERVAL: Duration = Duration::from_secs(1);
/// The same for the daemon and for a command, so that a check gives both the same answer.
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub struct HealthChecks;

#[async_trait(?Send)]
impl Probe for HealthChecks {
    async fn before(&self, node: &Node, plan: &Plan, baseline: &mut Baseline) -> Result<(), Fault> {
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

/// Runs a check once. The error says why it failed, and quotes nothing that a command or a server has said.
pub async fn run(node: &Node, check: &HealthCheck) -> Result<(), String> {
    let test = async {
        match &check.test {
            Test::Exec(words) => exec(words).await,
            Test::HttpGet { url, headers } => match health::get(url, headers).await? {
                status if status.is_success() || status.is_redirection() => Ok(()),
                status => Err(format!("the answer was {status}")),
            },
            Test::TcpSocket { host, port } => TcpStream::connect((host.as_str(), *port))
                .await
                .map(drop)
                .map_err(|cause| cause.to_string()),
            Test::PodsReady {
                namespace,
                selector,
            } => pods_ready(node, namespace, selector).await,
        }
    };
    let late = |_| {
        Err(format!(
            "it took more than {} s (timeoutSeconds)",
            check.timeout.as_secs()
        ))
    };
    timeout(check.timeout, test).await.unwrap_or_else(late)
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

async fn pods_ready(node: &Node, namespace: &str, selector: &Selector) -> Result<(), String> {
    let pods = async {
        node.required_api()
            .await?
            .select_pods(namespace, selector)
            .await
    };
    let pods = pods.await.map_err(|error| error.to_string())?;
    if pods.is_empty() {
        return Err("no pod on this node matches it".to_owned());
    }
    let unready = Vec::from_iter(
        pods.iter()
            .filter(|pod| !pod.status.is_ready())
            .map(|pod| pod.full_name()),
    );
    if unready.is_empty() {
        Ok(())
    } else {
        Err(format!("not Ready: {}", text::list(unready)))
    }
}
