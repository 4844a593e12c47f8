//! Which file systems are full.

use std::collections::BTreeSet;

use mcfgd_core::base::HostPath;
use rustix::fs::{self, OFlags, StatVfs, StatVfsMountFlags};

use super::root::Root;

/// A file system may refuse a small file while it still shows a few blocks as free.
const CRUMBS: u64 = 256 << 10;

/// One of `folders` for each full file system among them. A folder that cannot be looked at is left out.
pub fn full<'a>(root: &Root, folders: impl IntoIterator<Item = &'a HostPath>) -> Vec<HostPath> {
    let mut devices = BTreeSet::new();
    let mut full = Vec::new();
    for folder in folders {
        let Ok(fd) = root.at(folder, OFlags::PATH | OFlags::DIRECTORY) else {
            continue;
        };
        let is_new = fs::fstat(&fd).is_ok_and(|stat| devices.insert(stat.st_dev));
        if is_new && fs::fstatvfs(&fd).is_ok_and(|disk| is_full(&disk)) {
            full.push(folder.clone());
        }
    }
    full
}

fn is_full(disk: &StatVfs) -> bool {
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    let has_no_blocks = disk.f_bavail < disk.f_blocks.div_ceil(20) && free < CRUMBS;
    let has_no_inodes = disk.f_files > 0 && disk.f_favail == 0;
    (has_no_blocks || has_no_inodes) && !disk.f_flag.contains(StatVfsMountFlags::RDONLY)
}
