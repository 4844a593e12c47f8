//! The one lock that serialises changes. The kernel frees it when its holder dies.

use std::{os::fd::OwnedFd, time::Duration};

use mcfgd_core::base::HostPath;
use rustix::{
    fs::{FlockOperation, OFlags, flock},
    io::Errno,
};

use super::{DiskError, Root};

pub const LOCK_NAME: &str = "lock";
const RETRY: Duration = Duration::from_millis(25);

/// Who takes the lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// Opens the lock for writing, so that the daemon hears when a command ends or is killed.
    Command,
    Daemon,
}

pub struct Lock {
    _held: OwnedFd,
}

impl Lock {
    pub fn is_taken(root: &Root, folder: &HostPath) -> Result<bool, DiskError> {
        let path = if root.is_live() {
            folder.join(LOCK_NAME)
        } else {
            HostPath::root()
        };
        let found = root
            .find(&path, OFlags::RDONLY)
            .map_err(DiskError::of("read", &path))?;
        Ok(found.is_some_and(|fd| flock(&fd, FlockOperation::NonBlockingLockShared).is_err()))
    }

    /// Waits for the lock in the state folder `folder`, calling `waiting` once if it is taken.
    pub async fn take(
        root: &Root,
        folder: &HostPath,
        caller: Caller,
        waiting: impl Fn(),
    ) -> Result<Self, DiskError> {
        let (path, flags) = match caller {
            // Locking the tree itself lets a refusal leave no trace in it.
            _ if !root.is_live() => (HostPath::root(), OFlags::RDONLY),
            Caller::Command => (folder.join(LOCK_NAME), OFlags::WRONLY | OFlags::CREATE),
            Caller::Daemon => (folder.join(LOCK_NAME), OFlags::RDONLY | OFlags::CREATE),
        };
        let fd = root
            .at(&path, flags)
            .map_err(DiskError::of("lock", &path))?;
        let mut waiting = Some(waiting);
        loop {
            match flock(&fd, FlockOperation::NonBlockingLockExclusive) {
                Ok(()) => return Ok(Self { _held: fd }),
                Err(Errno::WOULDBLOCK) => {
                    if let Some(tell) = waiting.take() {
                        tell();
                    }
                }
                Err(other) => return Err(DiskError::of("lock", &path)(other)),
            }
            tokio::time::sleep(RETRY).await;
        }
    }
}
