//! The one lock that serialises changes. The kernel frees it when its holder dies.

use std::{os::fd::OwnedFd, time::Duration};

use rustix::{
    fs::{FlockOperation, OFlags, flock},
    io::Errno,
};

use super::{DiskError, Root};
use crate::base::HostPath;

pub const LOCK_NAME: &str = "lock";
const RETRY: Duration = Duration::from_millis(25);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    /// Opens the lock for writing, so that the daemon hears when a command ends or is killed.
    Command,
    Daemon,
}

pub struct Lock {
    _held: OwnedFd,
}

impl Lock {
    /// Waits for the lock in the state folder `folder`, calling `waiting` once if it is taken.
    pub async fn take(
        root: &Root,
        folder: &HostPath,
        holder: Holder,
        waiting: impl Fn(),
    ) -> Result<Self, DiskError> {
        let (path, flags) = match holder {
            // Locking the tree itself lets a refusal leave no trace in it.
            _ if !root.is_live() => (HostPath::root(), OFlags::RDONLY),
            Holder::Command => (folder.join(LOCK_NAME), OFlags::WRONLY | OFlags::CREATE),
            Holder::Daemon => (folder.join(LOCK_NAME), OFlags::RDONLY | OFlags::CREATE),
        };
        let fd = root
            .at(&path, flags)
            .map_err(DiskError::of("lock", &path))?;
        let mut waiting = Some(waiting);
        loop {
            match flock(&fd, FlockOperation::NonBlockingLockExclusive) {
                Ok(()) => return Ok(Self { _held: fd }),
                Err(Errno::WOULDBLOCK) => waiting.take().into_iter().for_each(|tell| tell()),
                Err(other) => return Err(DiskError::of("lock", &path)(other)),
            }
            tokio::time::sleep(RETRY).await;
        }
    }
}
