//! Compares eviction thresholds with what the node has available now.

use serde_json::Value;

use super::{
    reservations,
    resources::{Resource, show_bytes},
    workload::{Level, Signal, Usage, Workload},
};
use crate::kubelet::{
    config::effective::Config,
    schema::key::Key,
    startup::problem::{Consequence, Problem},
};

const HARD: &str = "evictionHard";
const SOFT: &str = "evictionSoft";
/// A threshold is close if less than this part of the capacity lies between it and what is available.
const CLOSE: f64 = 0.05;
/// The keys that decide how much memory all pods together may use.
const PODS_MEMORY_KEYS: [&str; 6] = [
    "systemReserved.memory",
    "kubeReserved.memory",
    "evictionHard.memory.available",
    "evictionHard.allocatableMemory.available",
    "enforceNodeAllocatable",
    "cgroupsPerQOS",
];

#[derive(Default)]
pub struct Findings {
    pub problems: Vec<Problem>,
    /// The changed thresholds whose signals were not measured.
    pub unmeasured: Vec<Key>,
}

/// Whether the two configurations differ in a key that [`check_thresholds`] or [`check_pods_memory`] looks at.
pub fn differs(before: &Config, after: &Config) -> bool {
    let mut keys = [HARD, SOFT].into_iter().chain(PODS_MEMORY_KEYS);
    keys.any(|key| before.get(key) != after.get(key))
}

/// Looks only at thresholds that the change raises, so a node that is under pressure can still be relieved.
pub fn check_thresholds(before: &Config, after: &Config, usage: &Usage) -> Findings {
    let mut found = Findings::default();
    for signal in Signal::ALL {
        for map in [HARD, SOFT] {
            let name = format!("{map}.{}", signal.name());
            if before.get(&name) == after.get(&name) || after.get(&name).is_null() {
                continue;
            }
            let Some(level) = usage.signals.get(&signal) else {
                found.unmeasured.push(Key::parse(&name));
                continue;
            };
            let old_hard = threshold(before, &format!("{HARD}.{}", signal.name()), level.capacity);
            let old = threshold(before, &name, level.capacity).max(old_hard);
            let new = threshold(after, &name, level.capacity);
            if new > old {
                found.problems.extend(compare(&name, new, signal, *level));
            }
        }
    }
    found
}

/// Zero where the key is not set, or cannot be read.
fn threshold(config: &Config, key: &str, capacity: u64) -> u64 {
    let nanos = reservations::amount(config.text(key), Some(capacity));
    Resource::Memory.round(nanos.unwrap_or(0))
}

fn compare(name: &str, threshold: u64, signal: Signal, level: Level) -> Option<Problem> {
    let show = |amount: u64| {
        if signal.counts_bytes() {
            show_bytes(amount)
        } else {
            amount.to_string()
        }
    };
    let facts = format!(
        "`{name}` comes to {}, and this node has {} of {} available",
        show(threshold),
        show(level.available),
        show(level.capacity)
    );
    let (consequence, cause) = match level.available.checked_sub(threshold) {
        None => (
            Consequence::Unusable,
            format!("the kubelet would evict pods: {facts}"),
        ),
        Some(margin) if is_close(margin, level.capacity) => (
            Consequence::Uncertain,
            format!("the kubelet would be close to evicting pods: {facts}"),
        ),
        Some(_) => return None,
    };
    let remedy = "lower the threshold, or free some of the resource first";
    Some(Problem::new(
        consequence,
        vec![Key::parse(name)],
        cause,
        remedy,
    ))
}

fn is_close(margin: u64, capacity: u64) -> bool {
    (margin as f64) < capacity as f64 * CLOSE
}

/// Pods may use more memory than they request. If the change lowers their common limit below that, the kubelet
/// evicts some, or the kernel kills them.
pub fn check_pods_memory(before: &Config, after: &Config, workload: &Workload) -> Option<Problem> {
    let used = workload.usage.pods_memory_bytes?;
    let capacity = workload.capacity.memory_bytes;
    let limit = pods_memory_limit(after, capacity);
    if limit >= pods_memory_limit(before, capacity) {
        return None;
    }
    let (consequence, verb) = match limit.checked_sub(used) {
        None => (Consequence::Unusable, "would evict"),
        Some(margin) if is_close(margin, capacity) => {
            (Consequence::Uncertain, "would be close to evicting")
        }
        Some(_) => return None,
    };
    let changed = PODS_MEMORY_KEYS
        .into_iter()
        .filter(|key| before.get(key) != after.get(key));
    Some(Problem::new(
        consequence,
        changed.map(Key::parse).collect(),
        format!(
            "the kubelet {verb} pods: together they use {} of memory, and could use only {}",
            show_bytes(used),
            show_bytes(limit)
        ),
        "reserve less memory",
    ))
}

/// How much memory the pods can use before the kubelet evicts one.
fn pods_memory_limit(config: &Config, capacity: u64) -> u64 {
    let amount = |key, whole| threshold(config, key, whole);
    let is_enforced = config.is("cgroupsPerQOS")
        && config
            .items("enforceNodeAllocatable")
            .contains(&Value::from("pods"));
    let mut limit = capacity;
    let mut kept_free = 0;
    if is_enforced {
        limit = limit.saturating_sub(amount("systemReserved.memory", capacity));
        limit = limit.saturating_sub(amount("kubeReserved.memory", capacity));
        kept_free = amount("evictionHard.memory.available", limit);
    }
    limit.saturating_sub(kept_free.max(amount("evictionHard.allocatableMemory.available", limit)))
}
