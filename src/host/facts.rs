//! Facts about the running machine.

mod process;
mod workload;

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Read},
    net::{IpAddr, UdpSocket},
    os::unix::fs::MetadataExt,
    path::Path,
    sync::Mutex,
    time::Duration,
};

use mcfgd_analysis::{
    kubelet::{Facts, Kubelet},
    plan::Owner,
    runtime::Release,
};
use mcfgd_core::base::HostPath;

use super::program::{self, Command};

pub use self::{
    process::Process,
    workload::{capacity, workload},
};

/// A kubelet under emulation, or on a slow disk, takes seconds to load.
const VERSION_DEADLINE: Duration = Duration::from_secs(30);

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
pub async fn for_kubelet(kubelet: &Kubelet) -> Facts {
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
    let mut version = None;
    if let Some(binary) = binary {
        version = version_of(binary).await.and_then(|text| text.parse().ok());
    }
    Facts {
        version,
        is_script: magic.is_some_and(|magic| magic.starts_with(b"#!")),
        cpus: text("/proc/cpuinfo").map(cpus).filter(|cpus| *cpus > 0),
        memory_bytes: text("/proc/meminfo").and_then(memory),
        pids: ["/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max"]
            .into_iter()
            .filter_map(number)
            .min(),
        storage_bytes: storage.and_then(|disk| disk.f_blocks.checked_mul(disk.f_frsize)),
        foreign_ips: Vec::from_iter(kubelet.node_ips().into_iter().filter(is_foreign)),
        live: true,
        ..Facts::default()
    }
}

/// A socket can be bound only to an address that the machine has. Nothing is sent.
fn is_foreign(ip: &IpAddr) -> bool {
    let bound = UdpSocket::bind((*ip, 0));
    !ip.is_unspecified()
        && bound.is_err_and(|error| error.kind() == io::ErrorKind::AddrNotAvailable)
}

/// `None` if it cannot be found out. The checks then allow for every release.
pub async fn containerd_release(binary: &HostPath) -> Option<Release> {
    // A script may ignore `--version`, and start a second containerd.
    magic(binary).ok().filter(|magic| magic == b"\x7fELF")?;
    Release::parse(&version_of(binary).await?)
}

fn magic(binary: &HostPath) -> io::Result<[u8; 4]> {
    let mut magic = [0; 4];
    fs::File::open(binary.as_str())?.read_exact(&mut magic)?;
    Ok(magic)
}

async fn version_of(binary: &HostPath) -> Option<String> {
    let asked = ask_version(binary).await;
    asked
        .inspect_err(|cause| tracing::warn!("cannot run {binary} --version: {cause}"))
        .ok()
}

/// Starting the kubelet takes longer than the rest of a plan, so the answer is kept while the file is the same.
async fn ask_version(binary: &HostPath) -> io::Result<String> {
    static KNOWN: Mutex<BTreeMap<HostPath, (FileVersion, String)>> = Mutex::new(BTreeMap::new());
    let known = || KNOWN.lock().map_err(|_| io::Error::other("poisoned"));

    let file = FileVersion::of(binary.as_str())?;
    if let Some((_, version)) = known()?.get(binary).filter(|(seen, _)| *seen == file) {
        return Ok(version.clone());
    }
    let output = program::run(
        Command::new(binary.as_str()).arg("--version").env_clear(),
        VERSION_DEADLINE,
    )
    .await?;
    let version = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    known()?.insert(binary.clone(), (file, version.clone()));
    Ok(version)
}

/// Differs once a file is rewritten or replaced, or a link to it points elsewhere.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileVersion {
    device: u64,
    inode: u64,
    seconds: i64,
    nanoseconds: i64,
}

impl FileVersion {
    pub fn of(path: impl AsRef<Path>) -> io::Result<Self> {
        let file = fs::metadata(path)?;
        Ok(Self {
            device: file.dev(),
            inode: file.ino(),
            seconds: file.ctime(),
            nanoseconds: file.ctime_nsec(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use mcfgd_analysis::kubelet::inspect;
    use mcfgd_core::base::Overlay;

    #[tokio::test]
    async fn the_facts_are_those_of_the_kubelets_own_paths() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().to_str().unwrap();
        fs::write(folder.path().join("kubelet"), "#!/bin/sh\n").unwrap();
        let unit = format!("[Service]\nExecStart={root}/kubelet --root-dir={root}\n");
        let facts = for_kubelet(&inspect(&Overlay::of(&[(
            "/etc/systemd/system/kubelet.service",
            &unit,
        )])))
        .await;
        let disk = rustix::fs::statvfs(root).unwrap();
        assert_eq!(facts.storage_bytes, Some(disk.f_blocks * disk.f_frsize));
        assert!(facts.is_script && facts.version.is_none());
    }

    #[test]
    fn an_address_is_foreign_unless_the_machine_has_it() {
        let is_foreign = |text: &str| is_foreign(&text.parse().unwrap());
        assert!(!is_foreign("127.0.0.1") && !is_foreign("0.0.0.0") && !is_foreign("::"));
        let binds_anywhere = fs::read_to_string("/proc/sys/net/ipv4/ip_nonlocal_bind");
        assert_eq!(is_foreign("203.0.113.77"), binds_anywhere.unwrap() == "0\n");
    }
}
