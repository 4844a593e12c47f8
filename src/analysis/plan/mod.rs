//! From a rendering, the ledger and the node's files to a [`Plan`]. Nothing here has a side effect.
//!
//! Planning has two halves. [`draft`] works out which files change, and so which facts about the node are needed.
//! The caller gathers those facts and passes them to `Draft::complete`, which returns the plan.

mod complete;
mod context;
mod disruption;
mod draft;
mod files;
mod kernel;
mod refusals;

pub use complete::Plan;
pub use complete::PodChange;
pub use context::{Context, Mode, Repair};
pub(crate) use disruption::actions::PlannedAction;
pub use disruption::actions::{Actions, UnitFacts};
pub use disruption::policy::{for_removal, policy_for};
pub use disruption::readers::StartFiles;
pub use disruption::unread::unread_files;
pub use draft::{Draft, draft};
pub use files::change::{Cause, Drift, PathChange, Verb};
pub use files::disk::{Disk, Obstacle, Owner, unreadable};
pub use files::static_pods::{StaticPod, runs_control_plane, static_pods};
pub use refusals::programs::ProgramCheck;
pub use refusals::without_node::{Assumptions, validate};
