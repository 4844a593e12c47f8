//! Everything that a node stores, besides the rendering in `model`.
//!
//! Every later release must open what these types have written. A field that is added needs a default, and any other
//! change to their serialized form needs a migration.

mod awaited;
mod baseline;
mod claim;
mod drain;
mod drain_memory;
pub mod history;
mod item;
mod journal;
mod kernel;
mod ledger;
mod log;
mod proof;
mod rescue;
mod sign;
mod state;
mod sysctl_key;
mod time;

pub use awaited::{Awaited, Reader, Start};
pub use baseline::{
    Answer, Baseline, CheckBaseline, Health, Network, Pull, ReplacedPod, RunningPod, Runtime,
    SandboxTrial, Standing, StaticTrial, Switch, Trial, WorkingTrial,
};
pub use claim::{Asked, Claim};
pub use drain::{Blocker, Drain, Edits, Hold, Intent};
pub use drain_memory::DrainMemory;
pub use history::{Ending, Record, RecordKind, Repairs, RevisionRef};
pub use item::{Fingerprint, Form, Item, LABEL_XATTR, Shape, Step};
pub use journal::{
    Afterwards, AskedBy, Blame, Direction, Failure, Journal, OnCommit, Phase, Reach, Rollback,
    RolledBack,
};
pub use kernel::{ModuleLoad, Purpose, SysctlChange};
pub use ledger::{Deployment, Inactive, Ledger, OriginalSysctls, Owned, Revision};
pub use log::LogLine;
pub use proof::{Broken, Evidence, Proof};
pub use rescue::{Rescue, Stage, Undo};
pub use sign::{Destination, Doubt, Sign};
pub use state::{Activity, AppliedSettings, Assignment, InvalidRendering, RebootMarks, State};
pub use sysctl_key::SysctlKey;
pub use time::{Moment, Now};
