//! What a node should have, after parsing and merging. These types are stored in the state folder, so a
//! change to their serialized form needs a migration.

mod censor;
mod entry;
mod filling;
mod health_check;
mod healthz;
mod patch;
mod policy;
mod rendering;
mod report;
mod selector;
mod settings;
mod state;
mod template;
mod window;

pub use censor::Censor;
pub use entry::{Account, Body, Entry, Origin};
pub use filling::{Filling, SecretData, SecretRef};
pub use health_check::{HealthCheck, Test};
pub use healthz::Healthz;
pub use patch::{FileEdit, FilePatch, PatchType, StaticPodPatch};
pub use policy::{Action, DrainPolicy, Policies, Policy};
pub use rendering::{AUTHORIZED_KEYS, Rendering, SshKeys, UnitExpectation};
pub use report::{Agent, NodeReport, Premise, Unloaded, Waiting, WithoutEffect};
pub use selector::{Operator, Requirement, Selector};
pub use settings::{Setting, SettingValues};
pub use state::NodeState;
pub use template::{NodeValues, Placeholder, Placeholders, Template, split_config_name};
pub use window::{Closed, Day, DisruptionLimits, Schedule, Window, time_zone};

/// The API group of mcfgd's objects, and the prefix of its labels and annotations.
pub const GROUP: &str = "machineconfiguration.alauda.io";
pub const VERSION: &str = "v1alpha1";

pub const WORKER: &str = "worker";
pub const MASTER: &str = "master";

/// The kubelet's unit, except where a distribution supervises the kubelet itself.
pub const KUBELET_UNIT: &str = "kubelet.service";
