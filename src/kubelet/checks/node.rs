//! Rules that depend on the node: its capacity, its files and its command line.

use std::net::IpAddr;

use super::{Findings, managers::reserved};
use crate::{
    base::{HostPath, Tree},
    kubelet::{
        Facts,
        fault::Harm,
        go::{self, CpuSet},
        inspect::Command,
        quantity::{Quantity, UNIT},
    },
};

pub struct Machine<'a> {
    pub tree: &'a dyn Tree,
    pub facts: &'a Facts,
    pub(in crate::kubelet) command: &'a Command,
}

impl Machine<'_> {
    /// One of the kernel's files. Where it cannot be read, the health gate is left to judge.
    fn kernel_text(&self, path: &str) -> Option<String> {
        let content = self
            .facts
            .live
            .then(|| self.tree.read(&HostPath::clean(path)))?
            .ok()??;
        Some(String::from_utf8_lossy(&content).trim().to_owned())
    }

    pub(super) fn lacks_numa_node(&self, node: i64) -> bool {
        let online = self
            .kernel_text("/sys/devices/system/node/online")
            .and_then(|text| CpuSet::parse(&text));
        online
            .zip(CpuSet::parse(&node.to_string()))
            .is_some_and(|(online, node)| !node.is_within(&online))
    }

    /// `signal`, unless a flag keeps eviction thresholds out of the reservations.
    pub(super) fn signal(&self, signal: &'static str) -> Option<&'static str> {
        let ignored = self
            .command
            .value("experimental-allocatable-ignore-eviction")
            .and_then(go::boolean);
        (ignored != Some(true)).then_some(signal)
    }
}

pub fn check(found: &mut Findings, machine: &Machine) {
    for rule in [capacity, cpus, files, webhooks, addresses] {
        rule(found, machine);
    }
}

fn capacity(found: &mut Findings, machine: &Machine) {
    let (config, facts) = (found.config, machine.facts);
    let storage_harm = if config.is("localStorageCapacityIsolation") {
        Harm::Stops
    } else {
        Harm::Doubtful
    };
    for (resource, signal, capacity, harm) in [
        ("cpu", None, facts.cpus, Harm::Stops),
        (
            "memory",
            machine.signal("memory.available"),
            facts.memory_bytes,
            Harm::Stops,
        ),
        (
            "ephemeral-storage",
            machine.signal("nodefs.available"),
            facts.storage_bytes,
            storage_harm,
        ),
        ("pid", None, facts.pids, Harm::Unusable),
    ] {
        let Some(((total, keys), capacity)) =
            reserved(config, resource, signal, capacity).zip(capacity)
        else {
            continue;
        };
        if total > i128::from(capacity) * UNIT {
            let has = match resource {
                "cpu" | "pid" => capacity.to_string(),
                _ => Quantity::bytes(i128::from(capacity >> 20 << 20) * UNIT).to_string(),
            };
            let cause = format!("more {resource} is reserved than this node has ({has})");
            let remedy = format!("lower the sum of `{}`", keys.join("` and `"));
            found.add(
                harm,
                &Vec::from_iter(keys.iter().map(String::as_str)),
                cause,
                remedy,
            );
        }
    }
}

fn cpus(found: &mut Findings, machine: &Machine) {
    let counted = || Some(format!("0-{}", machine.facts.cpus?.checked_sub(1)?));
    let Some(online) = machine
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

fn files(found: &mut Findings, machine: &Machine) {
    let config = found.config;
    let served = ["tlsCertFile", "tlsPrivateKeyFile"]
        .into_iter()
        .filter(|_| config.is("enableServer"));
    let is_missing = |key| {
        config
            .path(key)
            .is_some_and(|path| matches!(machine.tree.target_kind(&path), Ok(None)))
    };
    for key in served
        .chain(["authentication.x509.clientCAFile"])
        .filter(|key| machine.facts.live && is_missing(key))
    {
        found.stops(
            &[key],
            format!("the file that `{key}` names is not there"),
            "correct the path, or add the file",
        );
    }
    if machine.facts.live && is_missing("resolvConf") {
        let cause = "the file that `resolvConf` names is not there, and no pod starts without it";
        found.doubt(&["resolvConf"], cause, "correct the path, or add the file");
    }
    // The first line is a heading.
    if config.is("failSwapOn")
        && machine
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

fn webhooks(found: &mut Findings, machine: &Machine) {
    let config = found.config;
    let (mode, tokens) = ("authorization.mode", "authentication.webhook.enabled");
    for (key, is_used) in [
        (mode, config.text(mode) == "Webhook"),
        (tokens, config.is(tokens)),
    ] {
        if is_used && machine.command.value("kubeconfig").is_none() {
            let remedy = "give the kubelet a --kubeconfig, or turn the webhook off";
            found.stops(
                &[key],
                format!("`{key}` asks for a webhook, and there is no API server to call"),
                remedy,
            );
        }
    }
}

fn addresses(found: &mut Findings, machine: &Machine) {
    let config = found.config;
    let own = [config.text("podCIDR")]
        .into_iter()
        .filter(|_| machine.facts.pod_cidrs.is_empty());
    for cidr in machine
        .facts
        .pod_cidrs
        .iter()
        .map(String::as_str)
        .chain(own)
    {
        if let Some(room) = room(cidr).filter(|room| *room < config.int("maxPods")) {
            let cause = format!(
                "`maxPods` ({}) is more than the {room} addresses of {cidr}",
                config.int("maxPods")
            );
            found.doubt(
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
