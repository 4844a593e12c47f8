//! A kubelet that answered on its healthz address must answer again.

use std::time::Duration;

use mcfgd_analysis::plan::Plan;
use mcfgd_core::{model::Healthz, stored::Sign};
use mcfgd_engine::gate::{Look, Series};
use mcfgd_host::{facts::Process, health};

use super::{
    Finding,
    watch::{Gate, every},
};
use crate::live::node::LocalNode;

const INTERVAL: Duration = Duration::from_millis(200);
/// A kubelet that cannot start lives for 200 ms or more.
const PROCESS_INTERVAL: Duration = Duration::from_millis(100);
/// A supervisor may start the kubelet before the runtime is ready, so one death proves nothing.
const MOST_DEATHS: u32 = 1;

pub async fn before(plan: &Plan) -> Healthz {
    match plan.healthz.before {
        Some(address) if health::answers(address).await => plan.healthz,
        _ => Healthz::default(),
    }
}

pub fn after(gate: Gate) -> Vec<Series> {
    let Healthz { before, after } = gate.baseline.healthz;
    let expected = if gate.terms.has_old_files() {
        before
    } else {
        after
    };
    let (Some(before), Some(expected), true) =
        (before, expected, gate.baseline.kubelet_is_healthy())
    else {
        return Vec::new();
    };
    let look = async move || {
        // A kubelet that was not restarted still has the old address.
        if health::answers(expected).await || (expected != before && health::answers(before).await)
        {
            return Ok(Look::Good);
        }
        let cause = gate.late(&format!("the kubelet did not answer on {expected}"));
        Ok(Look::Awaited(gate.of_kubelet(Sign::Healthz, cause)))
    };
    let process = gate
        .node
        .kubelet()
        .is_supervised_process()
        .then(|| watch_process(gate));
    process
        .into_iter()
        .chain([every(Sign::Healthz, INTERVAL, look)])
        .collect()
}

/// RKE2 and k0s restart a dead kubelet themselves, so their unit stays active while it crash-loops, and healthz may
/// answer between two deaths. There the kubelet's own process must stay up for `settleTime`.
fn watch_process(gate: Gate) -> Series {
    let unit = gate.baseline.kubelet_unit();
    let mut watched = None::<Process>;
    let mut deaths = 0;
    every(Sign::Healthz, PROCESS_INTERVAL, async move || {
        if watched.take_if(|process| !process.is_running()).is_some() {
            deaths += 1;
        }
        if deaths > MOST_DEATHS {
            let cause = format!("the kubelet keeps dying, and {unit} keeps starting it again");
            return Ok(Look::Bad(gate.of_kubelet(Sign::Healthz, cause)));
        }
        watched = watched.or_else(|| Process::find("kubelet", unit));
        Ok(match watched {
            Some(process) if process.age() >= gate.settle_time() => Look::Good,
            Some(_) => Look::Settling,
            None => Look::Awaited(gate.of_kubelet(
                Sign::Healthz,
                gate.late(&format!("{unit} did not start a kubelet that stays up")),
            )),
        })
    })
}

pub async fn check(node: &LocalNode) -> Finding {
    match node.kubelet().healthz() {
        Some(address) if !health::answers(address).await => {
            Err(format!("the kubelet does not answer on {address}"))
        }
        _ => Ok(()),
    }
}
