//! The node's capacity and what is in use of it, measured as the kubelet measures them.

use std::{fs, path::Path};

use mcfgd_analysis::kubelet::{Capacity, Facts, Kubelet, Level, Pod, Signal, Usage, Workload};
use rustix::fs::{StatVfs, statvfs};

const CGROUPS: &str = "/sys/fs/cgroup";
/// The cgroup that holds all pods, under the systemd driver and under cgroupfs.
const PODS_CGROUPS: [&str; 2] = ["kubepods.slice", "kubepods"];

/// `None` if `facts` lack the node's size.
pub fn capacity(facts: &Facts) -> Option<Capacity> {
    Some(Capacity {
        cpus: facts.cpus?,
        memory_bytes: facts.memory_bytes?,
        huge_page_bytes: huge_page_bytes(),
        storage_bytes: facts.storage_bytes,
    })
}

/// `None` if `facts` lack the node's size.
pub fn workload(
    kubelet: &Kubelet,
    facts: &Facts,
    pods: Result<Vec<Pod>, String>,
) -> Option<Workload> {
    let capacity = capacity(facts)?;
    let node_fs = statvfs(kubelet.root_dir().as_str()).ok();
    let image_fs = kubelet
        .image_store()
        .and_then(|folder| statvfs(folder.as_str()).ok());
    let measure = |signal| match signal {
        Signal::Memory => Some(unused(capacity.memory_bytes, working_set("")?)),
        Signal::NodeFs => node_fs.as_ref().map(bytes),
        Signal::NodeFsInodes => node_fs.as_ref().map(inodes),
        Signal::ImageFs => image_fs.as_ref().map(bytes),
        Signal::ImageFsInodes => image_fs.as_ref().map(inodes),
        Signal::Pids => Some(unused(facts.pids?, tasks()?)),
    };
    let usage = Usage {
        signals: Signal::ALL
            .into_iter()
            .filter_map(|signal| Some((signal, measure(signal)?)))
            .collect(),
        pods_memory_bytes: PODS_CGROUPS.into_iter().find_map(working_set),
    };
    Some(Workload {
        capacity,
        pods,
        usage,
    })
}

fn unused(capacity: u64, used: u64) -> Level {
    Level {
        available: capacity.saturating_sub(used),
        capacity,
    }
}

fn bytes(stats: &StatVfs) -> Level {
    Level {
        available: stats.f_bavail.saturating_mul(stats.f_frsize),
        capacity: stats.f_blocks.saturating_mul(stats.f_frsize),
    }
}

fn inodes(stats: &StatVfs) -> Level {
    Level {
        available: stats.f_ffree,
        capacity: stats.f_files,
    }
}

fn number(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

/// The threads of all processes, from the fourth field of /proc/loadavg, as in `2/913`.
fn tasks() -> Option<u64> {
    let text = fs::read_to_string("/proc/loadavg").ok()?;
    let (_, total) = text.split_whitespace().nth(3)?.split_once('/')?;
    total.parse().ok()
}

/// The memory that a cgroup uses, less the file cache that the kernel can drop at once.
fn working_set(cgroup: &str) -> Option<u64> {
    let stat = |folder: &Path, name: &str| {
        let text = fs::read_to_string(folder.join("memory.stat")).ok()?;
        let value = text
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))?;
        value.parse::<u64>().ok()
    };
    let v1 = Path::new(CGROUPS).join("memory").join(cgroup);
    if let Some(used) = number(&v1.join("memory.usage_in_bytes")) {
        return Some(used.saturating_sub(stat(&v1, "total_inactive_file")?));
    }
    let v2 = Path::new(CGROUPS).join(cgroup);
    // The root cgroup has no `memory.current`.
    let used = number(&v2.join("memory.current"))
        .or_else(|| stat(&v2, "anon")?.checked_add(stat(&v2, "file")?))?;
    Some(used.saturating_sub(stat(&v2, "inactive_file")?))
}

/// The kernel has a folder such as `hugepages-2048kB` for each size.
fn huge_page_bytes() -> u64 {
    let of_size = |entry: fs::DirEntry| {
        let name = entry.file_name();
        let kibibytes: u64 = name
            .to_str()?
            .strip_prefix("hugepages-")?
            .strip_suffix("kB")?
            .parse()
            .ok()?;
        number(&entry.path().join("nr_hugepages"))?.checked_mul(kibibytes * 1024)
    };
    let sizes = fs::read_dir("/sys/kernel/mm/hugepages")
        .into_iter()
        .flatten()
        .flatten();
    sizes.filter_map(of_size).sum()
}
