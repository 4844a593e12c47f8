//! What the operator's commands find out and do. `cli` prints the results.

pub mod chart;
pub mod commit;
mod daemon_set;
mod deployment;
pub mod diff;
pub mod history;
pub mod install;
pub mod node;
pub mod pools;
pub mod preview;
pub mod request;
mod untried;
pub mod validate;
pub mod wait;
mod workloads;

use mcfgd_api::ApiError;
use mcfgd_core::base::Diagnostic;

pub fn failed(error: ApiError) -> Diagnostic {
    Diagnostic::error(error.to_string())
}
