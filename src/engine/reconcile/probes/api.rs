//! What the probes that ask the API server have in common.

use std::time::Duration;

use mcfgd_api::ApiError;
use mcfgd_core::stored::{Failure, Subject, Unverified};

use super::probe::{Gate, Look, Occasion};

pub const INTERVAL: Duration = Duration::from_millis(500);

/// The API server answered before the change. The change may be what cut the node off, so silence counts against it.
pub fn silence(gate: &Gate, error: &ApiError) -> Look {
    let cause = gate.late(&format!("the API server did not answer ({error})"));
    match gate.terms.occasion {
        Occasion::Change => Look::Awaited(Failure::of_change(cause, None)),
        _ => Look::Hoped(Unverified::new(Subject::Node, cause)),
    }
}
