//! The gates that run when no change is under way. Each file is one trigger.

mod next_start;
mod recheck;
mod soak;

pub use self::recheck::{Depth, recheck};
pub(crate) use self::{next_start::check_next_start, soak::check_soak};

use mcfgd_core::stored::{Baseline, Ledger};

/// A check may have been edited or deleted since `baseline` was taken.
fn with_declared_checks(mut baseline: Baseline, ledger: &Ledger) -> Baseline {
    let declared = &ledger.rendering.policies.health_checks;
    baseline
        .health_checks
        .retain(|known| declared.get(&known.name) == Some(&known.check));
    baseline
}
