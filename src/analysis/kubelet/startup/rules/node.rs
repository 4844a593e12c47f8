//! Rules that depend on the node: its capacity, its files and its command line.

use std::net::IpAddr;

use mcfgd_core::base::{HostPath, Tree};

use super::findings::Findings;
use crate::kubelet::{
    discovery::{command_line::Command, facts::Facts},
    forecast::reservations,
    schema::{
        go::CpuSet,
        quantity::{Quantity, UNIT},
    },
    startup::problem::Consequence,
};

pub struct Surroundings<'a> {
    pub tree: &'a dyn Tree,
    pub facts: &'a Facts,
    pub command: &'a Command,
}

impl Surroundings<'_> {
    /// Reads a file in /proc or /sys. If that fails, the rule is skipped and left to the health gate.
    fn kernel_text(&self, path: &str) -> Option<String> {
        if !self.facts.live {
            return None;
        }
        let content = self.tree.read(&HostPath::clean(path)).ok()??;
        Some(String::from_utf8_lossy(&content).trim().to_owned())
    }

    /// Under cgroup v1 each controller has a hierarchy of its own, and only those have a `tasks` file.
    fn has_cgroup_v1(&self) -> bool {
        let tasks = HostPath::clean("/sys/fs/cgroup/memory/tasks");
        self.facts.live && matches!(self.tree.target_kind(&tasks), Ok(Some(_)))
    }

    pub(super) fn has_user(&self, name: &str) -> bool {
        let passwd = self
            .tree
            .read(&HostPath::clean("/etc/passwd"))
            .ok()
            .flatten()
            .unwrap_or_default();
        String::from_utf8_lossy(&passwd)
            .lines()
            .any(|line| line.split(':').next() == Some(name))
    }

    pub(super) fn lacks_numa_node(&self, node: i64) -> bool {
        let online = self
            .kernel_text("/sys/devices/system/node/online")
            .and_then(|text| CpuSet::parse(&text));
        online
            .zip(CpuSet::parse(&node.to_string()))
            .is_some_and(|(online, node)| !node.is_within(&online))
    }
}

pub fn check(found: &mut Findings, node: &Surroundings) {
    for rule in [capacity, cpus, cgroup_v1, files, webhooks, addresses] {
        rule(found, node);
    }
}

fn capacity(found: &mut Findings, node: &Surroundings) {
    let config = found.config;
    let facts = node.facts;
    let for_storage = if config.is("localStorageCapacityIsolation") {
        Consequence::Stops
    } else {
        Consequence::Uncertain
    };
    for (resource, capacity, consequence) in [
        ("cpu", facts.cpus, Consequence::Stops),
        ("memory", facts.memory_bytes, Consequence::Stops),
        ("ephemeral-storage", facts.storage_bytes, for_storage),
        ("pid", facts.pids, Consequence::Unusable),
    ] {
        let Some((total, capacity)) = reservations::total(config, resource, capacity).zip(capacity)
        else {
            continue;
        };
        let keys = reservations::keys(config, resource);
        if total > i128::from(capacity) * UNIT {
            let has = match resource {
                "cpu" | "pid" => capacity.to_string(),
                _ => Quantity::bytes(i128::from(capacity >> 20 << 20) * UNIT).to_string(),
            };
            let cause = format!("more {resource} is reserved than this node has ({has})");
            let remedy = format!("lower the sum of `{}`", keys.join("` and `"));
            found.add(
                consequence,
                &Vec::from_iter(keys.iter().map(String::as_str)),
                cause,
                remedy,
            );
        }
    }
}

fn cpus(found: &mut Findings, node: &Surroundings) {
    let counted = || Some(format!("0-{}", node.facts.cpus?.checked_sub(1)?));
    let Some(online) = node
        .kernel_text("/sys/devices/system/cpu/online")
        .or_else(counted)
    else {
        return;
    };
    let sets = CpuSet::parse(found.config.text("reservedSystemCPUs")).zip(CpuSet::parse(&online));
    if sets.is_some_and(|(reserved, online)| !reserved.is_within(&online)) {
        let cause = "`reservedSystemCPUs` names a CPU that this node does not have";
        found.stops(
            &["reservedSystemCPUs"],
            cause,
            format!("its CPUs are {online}"),
        );
    }
}

fn cgroup_v1(found: &mut Findings, node: &Surroundings) {
    let config = found.config;
    if !node.has_cgroup_v1() {
        return;
    }
    if config.is("failCgroupV1") {
        found.stops(
            &["failCgroupV1"],
            "this node has cgroup v1, and `failCgroupV1` is true, as it is by default from 1.35",
            "set `failCgroupV1: false`, or boot the node with cgroup v2",
        );
    }
    if config.get("singleProcessOOMKill") == false {
        found.stops(
            &["singleProcessOOMKill"],
            "this node has cgroup v1, where `singleProcessOOMKill` cannot be false",
            "remove it",
        );
    }
}

fn files(found: &mut Findings, node: &Surroundings) {
    let config = found.config;
    if !node.facts.live {
        return;
    }
    let mut needed = Vec::new();
    if config.is("enableServer") {
        needed.extend(["tlsCertFile", "tlsPrivateKeyFile"]);
    }
    needed.push("authentication.x509.clientCAFile");
    let is_missing = |key| {
        config
            .path(key)
            .is_some_and(|path| matches!(node.tree.target_kind(&path), Ok(None)))
    };
    for key in needed.into_iter().filter(|key| is_missing(key)) {
        found.stops(
            &[key],
            format!("the file that `{key}` names is not there"),
            "correct the path, or add the file",
        );
    }
    if is_missing("resolvConf") {
        let cause = "the file that `resolvConf` names is not there, and no pod starts without it";
        found.warn(&["resolvConf"], cause, "correct the path, or add the file");
    }
    // The first line is a heading.
    if config.is("failSwapOn")
        && node
            .kernel_text("/proc/swaps")
            .is_some_and(|swaps| swaps.lines().count() > 1)
    {
        found.stops(
            &["failSwapOn"],
            "`failSwapOn` is true and this node has swap",
            "set it to false, or turn swap off",
        );
    }
}

fn webhooks(found: &mut Findings, node: &Surroundings) {
    let config = found.config;
    let mode = "authorization.mode";
    let tokens = "authentication.webhook.enabled";
    for (key, is_used) in [
        (mode, config.text(mode) == "Webhook"),
        (tokens, config.is(tokens)),
    ] {
        if is_used && node.command.value("kubeconfig").is_none() {
            let remedy = "give the kubelet a --kubeconfig, or turn the webhook off";
            found.stops(
                &[key],
                format!("`{key}` asks for a webhook, and there is no API server to call"),
                remedy,
            );
        }
    }
}

fn addresses(found: &mut Findings, node: &Surroundings) {
    let config = found.config;
    let mut cidrs = Vec::from_iter(node.facts.pod_cidrs.iter().map(String::as_str));
    if cidrs.is_empty() {
        cidrs.push(config.text("podCIDR"));
    }
    for cidr in cidrs {
        if let Some(room) = room(cidr).filter(|room| *room < config.int("maxPods")) {
            let cause = format!(
                "`maxPods` ({}) is more than the {room} addresses of {cidr}",
                config.int("maxPods")
            );
            found.warn(
                &["maxPods"],
                cause,
                "pods beyond those get no address unless the network plugin has its own",
            );
        }
    }
}

/// The addresses that pods can have, without the network's, the gateway's and the broadcast address.
fn room(cidr: &str) -> Option<i64> {
    let (address, length) = cidr.split_once('/')?;
    let bits = if address.parse::<IpAddr>().ok()?.is_ipv4() {
        32u32
    } else {
        128
    };
    Some(((1i64 << bits.checked_sub(length.parse().ok()?)?.min(32)) - 3).max(0))
}
