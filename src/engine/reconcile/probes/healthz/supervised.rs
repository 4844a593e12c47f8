//! RKE2 and k0s restart a dead kubelet themselves, so their unit stays active while it crash-loops, and healthz may
//! answer between two deaths. There the kubelet's own process must stay up for `settleTime`.

use std::time::Duration;

use mcfgd_core::stored::Failure;
use mcfgd_host::facts::Process;

use crate::reconcile::probes::probe::{Gate, Look, Looks, every};

/// A kubelet that cannot start lives for 200 ms or more.
const INTERVAL: Duration = Duration::from_millis(100);
/// A supervisor may start the kubelet before the runtime is ready, so one death proves nothing.
const MOST_DEATHS: u32 = 1;

pub fn watch<'a>(gate: &'a Gate) -> Looks<'a> {
    let unit = gate.baseline.kubelet_unit();
    let mut watched = None::<Process>;
    let mut deaths = 0;
    every(INTERVAL, async move || {
        if watched.is_some_and(|process| !process.is_running()) {
            watched = None;
            deaths += 1;
        }
        if deaths > MOST_DEATHS {
            let cause = format!("the kubelet keeps dying, and {unit} keeps starting it again");
            return Ok(Look::Bad(Failure::of_change(cause, Some(unit))));
        }
        watched = watched.or_else(|| Process::find("kubelet", unit));
        Ok(match watched {
            Some(process) if process.age() >= gate.node.settings.settle_time => Look::Good,
            Some(_) => Look::Settling,
            None => {
                let cause = gate.late(&format!("{unit} did not start a kubelet that stays up"));
                Look::Awaited(Failure::of_change(cause, Some(unit)))
            }
        })
    })
}
