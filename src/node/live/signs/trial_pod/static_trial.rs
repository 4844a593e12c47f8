//! One static pod, from its manifest to a container that sees its volume and keeps running.

use std::time::Duration;

use jiff::Timestamp;
use mcfgd_core::stored::{Doubt, Network, Sign, StaticTrial, WorkingTrial};
use mcfgd_engine::gate::{Look, Series};
use mcfgd_host::{
    cri::{Cri, CriError},
    logs,
};
use tokio::time::{Instant, sleep};

use super::{
    complaint, did_not_start,
    manifest::{TrialPod, VOLUME},
    site::Site,
    traffic,
};
use crate::live::{
    node::LocalNode,
    signs::{
        runtime,
        watch::{Gate, Streak, pause_after, until_good},
    },
};

const INTERVAL: Duration = Duration::from_millis(50);
/// A pod that is well starts sooner, so its log is not worth reading before.
const LOG_INTERVAL: Duration = Duration::from_secs(3);
/// A kubelet that disagrees with the runtime about a sandbox stops it within this time.
const SHORTEST_RUN: Duration = Duration::from_millis(500);

/// The IDs of a trial pod that has started.
pub struct Running {
    pub sandbox: String,
    container: String,
}

impl Running {
    /// `None` if the runtime does not answer.
    pub async fn sees_volume(&self, cri: &Cri) -> Option<bool> {
        cri.sees_tmpfs(&self.container, VOLUME).await.ok()
    }
}

enum Progress {
    Running(Running),
    /// With the reason, as far as it is known yet.
    Pending(String),
    Failed(String),
}

pub struct Attempt<'a> {
    pod: TrialPod<'a>,
    kubelet_unit: String,
    created: Timestamp,
    next_log: Instant,
    complaint: Option<String>,
    running_since: Option<Instant>,
}

impl<'a> Attempt<'a> {
    pub fn begin(
        node: &'a LocalNode,
        site: &Site,
        image: &str,
        network: Network,
    ) -> Result<Self, String> {
        let created = Timestamp::now();
        Ok(Self {
            pod: TrialPod::create(node, &site.folder, image, network)
                .map_err(|fault| fault.to_string())?,
            kubelet_unit: site.kubelet_unit.clone(),
            created,
            next_log: Instant::now() + LOG_INTERVAL,
            complaint: None,
            running_since: None,
        })
    }

    /// Looks until the pod has started, or `patience` has run out.
    pub async fn finish(&mut self, cri: &Cri, patience: Duration) -> Result<Running, String> {
        let deadline = Instant::now() + patience;
        loop {
            let began = Instant::now();
            match self.look(cri).await.unwrap_or_else(pending) {
                Progress::Running(running) => return Ok(running),
                Progress::Pending(_) if Instant::now() < deadline => {
                    sleep(pause_after(began.elapsed(), INTERVAL)).await
                }
                Progress::Pending(why) | Progress::Failed(why) => return Err(why),
            }
        }
    }

    async fn look(&mut self, cri: &Cri) -> Result<Progress, CriError> {
        let sandboxes = cri.sandboxes().await?;
        let containers = sandboxes.iter().flat_map(|sandbox| &sandbox.containers);
        let own = Vec::from_iter(containers.filter(|container| container.name == self.pod.name));
        if let Some(exited) = own.iter().find(|container| container.has_exited) {
            let ending = cri.ending(&exited.id).await?;
            return Ok(Progress::Failed(format!(
                "its container ended ({})",
                ending.description
            )));
        }
        if let Some(running) = own.iter().find(|container| container.is_running) {
            self.running_since.get_or_insert_with(Instant::now);
            return Ok(Progress::Running(Running {
                sandbox: running.sandbox.clone(),
                container: running.id.clone(),
            }));
        }
        Ok(self.consult_log().await)
    }

    /// A sandbox that cannot be made leaves no trace in the runtime, so only the kubelet's log has the reason.
    async fn consult_log(&mut self) -> Progress {
        if Instant::now() >= self.next_log {
            let lines = logs::lines_naming(&self.kubelet_unit, self.created, &self.pod.name).await;
            self.next_log = Instant::now() + LOG_INTERVAL;
            if let Some(refusal) = complaint::refusal(&lines) {
                return Progress::Failed(refusal);
            }
            self.complaint = complaint::complaint(&lines);
        }
        Progress::Pending(
            self.complaint
                .clone()
                .unwrap_or_else(|| "the kubelet's log gives no reason".to_owned()),
        )
    }
}

fn pending(error: CriError) -> Progress {
    Progress::Pending(format!("the container runtime failed: {error}"))
}

pub fn watch<'a>(gate: Gate<'a>, worked: &'a WorkingTrial, before: &'a StaticTrial) -> Series<'a> {
    // A bare sandbox on the same network will do where no static pod fits any more.
    let has_stand_in = (worked.sandboxes.iter()).any(|bare| bare.network == before.network);
    let mut attempt = None;
    let mut streak = Streak::default();
    let mut cut_off = Streak::default();
    until_good(Sign::TrialPod, INTERVAL, async move || {
        let failure = |cause| gate.of_kubelet(Sign::TrialPod, cause);
        let late = |why: &str| {
            Look::Awaited(failure(format!(
                "{}: {why}",
                gate.late("a trial pod did not start")
            )))
        };
        let ready = async {
            let cri = runtime::connect(gate.node).await?;
            cri.readiness().await.map(|_| cri)
        };
        let cri = match ready.await {
            Ok(cri) => cri,
            Err(error) => return Ok(late(&error.to_string())),
        };
        let Some(trying) = &mut attempt else {
            // A kubelet that was not restarted still has its old limit.
            let site = Site::find(gate.node, &cri, before.pod_limit).await;
            match site
                .and_then(|site| Attempt::begin(gate.node, &site, &before.image, before.network))
            {
                Ok(begun) => attempt = Some(begun),
                Err(_) if has_stand_in => return Ok(Look::Good),
                Err(why) => {
                    return Ok(Look::Hoped(Doubt::new(
                        Sign::TrialPod,
                        format!("no trial pod was started, as {why}"),
                    )));
                }
            }
            return Ok(late("the kubelet has not taken it up"));
        };
        let why = match trying.look(&cri).await.unwrap_or_else(pending) {
            Progress::Pending(why) => return Ok(late(&why)),
            Progress::Failed(why) => why,
            Progress::Running(running) => {
                let has_lasted =
                    (trying.running_since).is_some_and(|since| since.elapsed() >= SHORTEST_RUN);
                if before.saw_volume && running.sees_volume(&cri).await == Some(false) {
                    "it does not see the volume that the kubelet mounted for it".to_owned()
                } else if !gate.has_settled() || !has_lasted {
                    return Ok(Look::Settling);
                } else if before.network == Network::Host {
                    return Ok(Look::Good);
                } else {
                    return Ok(traffic::look(
                        gate,
                        &cri,
                        &running.sandbox,
                        &worked.reached,
                        &mut cut_off,
                    )
                    .await);
                }
            }
        };
        // Once may be bad luck, so a new pod is tried at once.
        attempt = None;
        Ok(streak.judge(&gate, failure(did_not_start(why))))
    })
}
