//! One trial pod, from its manifest to its running container.

use std::time::Duration;

use jiff::Timestamp;
use mcfgd_core::{base::text::shorten, stored::Network};
use mcfgd_host::{
    cri::{ContainerState, Cri},
    logs,
};
use tokio::time::{Instant, sleep};

use super::{manifest::TrialPod, site::Site};
use crate::reconcile::{node::LocalNode, probes::probe::pause_after};

pub const INTERVAL: Duration = Duration::from_millis(50);
/// A pod that is well starts sooner, so its log is not worth reading before.
const LOG_INTERVAL: Duration = Duration::from_secs(3);
const LONGEST_QUOTE: usize = 600;

pub enum Progress {
    Started,
    /// With the reason, as far as it is known yet.
    Pending(String),
    Failed(String),
}

pub struct Attempt<'a> {
    pod: TrialPod<'a>,
    cri: Cri,
    kubelet_unit: String,
    created: Timestamp,
    next_log: Instant,
    complaint: Option<String>,
}

impl<'a> Attempt<'a> {
    /// The caller has seen that there is room.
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
            cri: site.cri.clone(),
            kubelet_unit: site.kubelet_unit.clone(),
            created,
            next_log: Instant::now() + LOG_INTERVAL,
            complaint: None,
        })
    }

    pub async fn look(&mut self) -> Progress {
        match self.cri.container(&self.pod.name).await {
            Ok(ContainerState::Started) => Progress::Started,
            // Once may be bad luck, as when the runtime was restarted at that moment.
            Ok(ContainerState::Failed { reason, times: 1 }) => Progress::Pending(reason),
            Ok(ContainerState::Failed { reason, .. }) => Progress::Failed(reason),
            Ok(ContainerState::NotYet) => Progress::Pending(self.complaint().await),
            Err(error) => Progress::Pending(format!("the container runtime failed: {error}")),
        }
    }

    /// Looks until the pod has started, or `patience` has run out.
    pub async fn finish(mut self, patience: Duration) -> Result<(), String> {
        let deadline = Instant::now() + patience;
        loop {
            let began = Instant::now();
            match self.look().await {
                Progress::Started => return Ok(()),
                Progress::Pending(_) if Instant::now() < deadline => {
                    sleep(pause_after(began.elapsed(), INTERVAL)).await
                }
                Progress::Pending(why) | Progress::Failed(why) => return Err(why),
            }
        }
    }

    /// A sandbox that cannot be made leaves no trace in the runtime, so only the kubelet's log has the reason.
    async fn complaint(&mut self) -> String {
        if self.complaint.is_none() && Instant::now() >= self.next_log {
            let lines = logs::lines_naming(&self.kubelet_unit, self.created, &self.pod.name).await;
            self.complaint = first_complaint(&lines);
            self.next_log = Instant::now() + LOG_INTERVAL;
        }
        self.complaint
            .clone()
            .unwrap_or_else(|| "the kubelet's log gives no reason".to_owned())
    }
}

/// This is only quoted. The first error is the cause, and those about the mirror pod keep no pod from starting.
fn first_complaint(lines: &[String]) -> Option<String> {
    let is_complaint = |line: &&String| {
        let is_error = ["err=", "\"err\"", "denied"]
            .iter()
            .any(|word| line.contains(word));
        is_error && !line.contains("mirror pod") && !line.contains("status for pod")
    };
    let line = lines.iter().find(is_complaint)?;
    let without_header = line
        .split_once("] ")
        .map_or(line.as_str(), |(_, rest)| rest);
    Some(shorten(without_header, LONGEST_QUOTE).into_owned())
}
