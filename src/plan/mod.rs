//! From a rendering, the ledger and the node's files to a [`Plan`]. Nothing here has a side effect.
//!
//! Planning has two halves. [`draft`] works out which files change, and so which facts about the node are needed.
//! The caller gathers those facts and passes them to `Draft::complete`, which returns the plan.

mod accounts;
mod actions;
mod change;
mod claim;
mod compare;
mod complete;
mod contents;
mod context;
mod disruption;
mod draft;
mod folders;
mod item;
mod kernel_files;
mod kubelet_review;
mod layout;
mod ledger;
mod modules;
mod needs_drain;
mod paths;
mod policy;
mod private;
mod programs;
mod shutdown;
mod ssh_keys;
mod static_pod_patches;
mod static_pods;
mod survey;
mod sysctls;
mod units;
mod validate;

pub use actions::{Actions, PlannedAction, UnitFacts};
pub use change::{Cause, Change, Drift, Verb};
pub use claim::Claim;
pub use complete::Plan;
pub use context::{Context, Mode, Repair};
pub use draft::{Draft, draft};
pub use item::{Disk, Fingerprint, Form, Item, Obstacle, Owner, Shape, Step, unreadable};
pub use ledger::{Inactive, Ledger, Moment, Owned};
pub use policy::{Asked, for_removal, policy_for};
pub use programs::ProgramCheck;
pub use static_pods::runs_control_plane;
pub use validate::{Assumptions, validate};
