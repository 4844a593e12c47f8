//! What mcfgd can do on a machine whose boot has failed, where there is no D-Bus and perhaps no writable file system.

use std::{fs, io, os::unix::fs::MetadataExt, path::Path, time::Duration};

use rustix::{
    fs::{StatVfsMountFlags, statvfs},
    system::{self, RebootCommand},
};

use super::program::{Command, succeed};

/// systemd keeps such a link for each unit that is running.
const EMERGENCY_SHELL: &str = "/run/systemd/units/invocation:emergency.service";
const DEADLINE: Duration = Duration::from_secs(60);

pub fn is_in_emergency_mode() -> bool {
    Path::new(EMERGENCY_SHELL).is_symlink()
}

pub fn is_read_only(folder: &Path) -> bool {
    statvfs(folder).is_ok_and(|disk| disk.f_flag.contains(StatVfsMountFlags::RDONLY))
}

/// The initramfs mounts the root read-only, and it stays so if its line in fstab is wrong.
pub async fn make_writable(folder: &Path) -> io::Result<()> {
    if !is_read_only(folder) {
        return Ok(());
    }
    let device = fs::metadata(folder)?.dev();
    let is_on_device = |path: &&Path| fs::metadata(path).is_ok_and(|it| it.dev() == device);
    let mount_point = folder.ancestors().take_while(is_on_device).last();
    let mut mount = Command::new("mount");
    // Otherwise mount would add the options from fstab.
    mount.args(["--options-mode", "ignore", "-o", "remount,rw"]);
    succeed(mount.arg(mount_point.unwrap_or(folder)), DEADLINE).await
}

/// Ends all processes, unmounts and reboots. It does not stop units one by one, since one of them may be what hangs.
pub async fn reboot() -> io::Result<()> {
    // As root, systemctl reaches systemd through a socket of their own.
    let asked = succeed(
        Command::new("systemctl").args(["--force", "reboot"]),
        DEADLINE,
    )
    .await;
    asked.or_else(|_| {
        rustix::fs::sync();
        Ok(system::reboot(RebootCommand::Restart)?)
    })
}
