//! Whether what is written to a path outlives a boot.

use std::{
    fs,
    path::{Path, PathBuf},
};

use procfs_core::process::MountInfo;
use rustix::fs::{FsWord, StatFs, major, minor, stat, statfs};

const TMPFS: FsWord = 0x0102_1994;
const RAMFS: FsWord = 0x8584_58f6;
const OVERLAY: FsWord = 0x794c_7630;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// It is kept in memory.
    Volatile,
    Persistent,
    /// It cannot be looked at, or is on an overlay whose upper layer is out of sight.
    Unknown,
}

/// For a path that does not exist yet, that of the folder in which it would be made.
pub fn of(path: &Path) -> Lifetime {
    let folder = path.ancestors().find(|folder| folder.is_dir());
    folder.and_then(of_folder).unwrap_or(Lifetime::Unknown)
}

fn of_folder(folder: &Path) -> Option<Lifetime> {
    let disk = statfs(folder).ok()?;
    let device = stat(folder).ok()?.st_dev;
    let device = format!("{}:{}", major(device), minor(device));
    match disk.f_type {
        TMPFS | RAMFS => Some(Lifetime::Volatile),
        OVERLAY => of_folder(&upper_layer(&device, &disk)?),
        _ if is_ram_disk(&device) => Some(Lifetime::Volatile),
        _ => Some(Lifetime::Persistent),
    }
}

fn is_ram_disk(device: &str) -> bool {
    let link = fs::read_link(format!("/sys/dev/block/{device}")).unwrap_or_default();
    let name = link.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("zram") || name.starts_with("ram")
}

/// Where an overlay keeps what is written to it.
///
/// The mount table has the path as it was when the overlay was mounted. In an initramfs it may have begun with
/// /sysroot, and by now it may name something else. An overlay reports its upper layer's size, which confirms the path.
fn upper_layer(device: &str, overlay: &StatFs) -> Option<PathBuf> {
    let table = fs::read("/proc/self/mountinfo").ok()?;
    let mut mount = String::from_utf8_lossy(&table)
        .lines()
        .filter_map(|line| MountInfo::from_line(line).ok())
        .find(|mount| mount.majmin == device)?;
    let named = PathBuf::from(mount.super_options.remove("upperdir")??);
    let is_the_layer = |path: &PathBuf| {
        statfs(path).is_ok_and(|disk| disk.f_type != OVERLAY && disk.f_blocks == overlay.f_blocks)
    };
    (1..named.iter().count())
        .map(|skipped| Path::new("/").join(PathBuf::from_iter(named.iter().skip(skipped))))
        .find(is_the_layer)
}
