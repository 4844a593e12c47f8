//! The only code that touches the machine.

pub mod checkers;
pub mod clock;
pub mod cri;
pub mod emergency;
mod error;
pub mod facts;
pub mod health;
mod inputs;
mod kernel;
mod labels;
pub mod lifetime;
mod lock;
pub mod logs;
pub mod pod_network;
pub mod program;
mod root;
mod snapshot;
pub mod space;
mod spares;
pub mod systemd;
mod watch;
mod write;

pub use clock::Clock;
pub use error::DiskError;
pub use inputs::{Folder, STDIN, read_arguments, read_folder, read_settings};
pub use kernel::RunningKernel;
pub use labels::Labels;
pub use lock::{Caller, LOCK_NAME, Lock};
pub use root::Root;
pub use snapshot::Snapshot;
pub use spares::Spares;
pub use watch::{Interest, Lookups, Notice, Touch, Watcher};
pub use write::{Target, converge, create_folder, is_staging, reconverge, sync_folder};
