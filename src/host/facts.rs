//! Facts about the running machine.

use std::{
    fs,
    io::{self, Read},
    os::unix::fs::MetadataExt,
    process::{Command, Stdio},
    sync::Mutex,
};

use rustix::time::{ClockId, clock_gettime};

use crate::{
    base::{Diagnostic, HostPath},
    kubelet::{Facts, Kubelet, Version},
    plan::{Moment, Owner},
};

/// Microseconds on the clock that systemd stamps units with.
pub fn uptime() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec.unsigned_abs() * 1_000_000 + now.tv_nsec.unsigned_abs() / 1000
}

pub fn now() -> Result<Moment, Diagnostic> {
    const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
    let unreadable =
        |cause| Diagnostic::error(format!("cannot read {BOOT_ID}: {cause}")).help("mount /proc");
    Ok(Moment {
        boot: fs::read_to_string(BOOT_ID)
            .map_err(unreadable)?
            .trim()
            .to_owned(),
        micros: uptime(),
    })
}

pub fn hostname() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}

/// Who owns what this process creates, and whether it can give files away.
pub fn owner() -> Owner {
    let (uid, gid) = (rustix::process::geteuid(), rustix::process::getegid());
    if uid.is_root() {
        Owner::Root
    } else {
        Owner::User {
            uid: uid.as_raw(),
            gid: gid.as_raw(),
        }
    }
}

/// The capacity and the kubelet's version. What cannot be found out stays unknown, which the checks allow for.
pub fn for_kubelet(kubelet: &Kubelet) -> Facts {
    let text = |path| fs::read_to_string(path).ok();
    let number = |path| text(path)?.trim().parse::<u64>().ok();
    let memory = |info: String| {
        let kibibytes = info
            .lines()
            .find_map(|line| line.strip_prefix("MemTotal:"))?
            .split_whitespace()
            .next()?;
        kibibytes.parse::<u64>().ok()?.checked_mul(1024)
    };
    let cpus = |info: String| {
        info.lines()
            .filter(|line| line.starts_with("processor"))
            .count() as u64
    };
    let storage = rustix::fs::statvfs(kubelet.root_dir().as_str()).ok();
    let magic = kubelet.binary().and_then(|binary| magic(binary).ok());
    // A script may ignore `--version`, and start a second kubelet.
    let binary = kubelet.binary().filter(|_| magic == Some(*b"\x7fELF"));
    Facts {
        version: binary.and_then(|binary| kubelet_version(binary).ok()?),
        is_script: magic.is_some_and(|magic| magic.starts_with(b"#!")),
        cpus: text("/proc/cpuinfo").map(cpus).filter(|cpus| *cpus > 0),
        memory_bytes: text("/proc/meminfo").and_then(memory),
        pids: ["/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max"]
            .into_iter()
            .filter_map(number)
            .min(),
        storage_bytes: storage.and_then(|disk| disk.f_blocks.checked_mul(disk.f_frsize)),
        live: true,
        ..Facts::default()
    }
}

fn magic(binary: &HostPath) -> io::Result<[u8; 4]> {
    let mut magic = [0; 4];
    fs::File::open(binary.as_str())?.read_exact(&mut magic)?;
    Ok(magic)
}

/// Starting the kubelet takes longer than the rest of a plan, so the answer is kept while the file is the same.
fn kubelet_version(binary: &HostPath) -> io::Result<Option<Version>> {
    type Identity = (u64, u64, i64, i64);
    static KNOWN: Mutex<Option<(Identity, Option<Version>)>> = Mutex::new(None);

    let file = fs::metadata(binary.as_str())?;
    let identity = (file.dev(), file.ino(), file.ctime(), file.ctime_nsec());
    let mut known = KNOWN.lock().map_err(|_| io::Error::other("poisoned"))?;
    if let Some((_, version)) = known.filter(|(seen, _)| *seen == identity) {
        return Ok(version);
    }
    let output = Command::new(binary.as_str())
        .arg("--version")
        .env_clear()
        .stdin(Stdio::null())
        .output()?;
    let version = String::from_utf8_lossy(&output.stdout).trim().parse().ok();
    *known = Some((identity, version));
    Ok(version)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{base::Overlay, kubelet::inspect};

    #[test]
    fn the_facts_are_those_of_the_kubelets_own_paths() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().to_str().unwrap();
        fs::write(folder.path().join("kubelet"), "#!/bin/sh\n").unwrap();
        let unit = format!("[Service]\nExecStart={root}/kubelet --root-dir={root}\n");
        let facts = for_kubelet(&inspect(&Overlay::of(&[(
            "/etc/systemd/system/kubelet.service",
            &unit,
        )])));
        let disk = rustix::fs::statvfs(root).unwrap();
        assert_eq!(facts.storage_bytes, Some(disk.f_blocks * disk.f_frsize));
        assert!(facts.is_script && facts.version.is_none());
    }
}
