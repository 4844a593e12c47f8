//! Rules of the memory manager.

use std::collections::{BTreeMap, BTreeSet};

use mcfgd_core::base::text::brief;

use super::{findings::Findings, node::Surroundings};
use crate::kubelet::{
    config::effective::Config, forecast::reservations, schema::quantity::Quantity,
    startup::formats::percentage,
};

pub fn check(found: &mut Findings, node: Option<&Surroundings>) {
    reserved_memory(found);
    if found.config.text("memoryManagerPolicy") == "Static" {
        static_memory(found, node);
    }
}

/// Each NUMA node, kind of memory and amount in `reservedMemory`.
fn limits(config: &Config) -> impl Iterator<Item = (i64, &str, Quantity)> {
    config.items("reservedMemory").iter().flat_map(|item| {
        let numa_node = item["numaNode"].as_i64().unwrap_or_default();
        let limits = item["limits"].as_object().into_iter().flatten();
        limits.filter_map(move |(kind, amount)| {
            Some((numa_node, kind.as_str(), Quantity::parse(amount.as_str()?)?))
        })
    })
}

fn reserved_memory(found: &mut Findings) {
    let mut seen = BTreeSet::new();
    for (numa_node, kind, amount) in limits(found.config) {
        let what = format!("{} on NUMA node {numa_node}", brief(kind));
        if amount.nanos == 0 {
            found.stops(
                &["reservedMemory"],
                format!("`reservedMemory` has zero for {what}"),
                "leave it out",
            );
        }
        if !seen.insert((numa_node, kind)) {
            found.stops(
                &["reservedMemory"],
                format!("`reservedMemory` has {what} twice"),
                "keep one",
            );
        }
    }
}

fn static_memory(found: &mut Findings, node: Option<&Surroundings>) {
    let config = found.config;
    let own = ["reservedMemory", "memoryManagerPolicy"];
    let mut totals = BTreeMap::<_, i128>::from([("memory", 0)]);
    for (numa_node, kind, amount) in limits(config) {
        let total = totals.entry(kind).or_default();
        *total = total.saturating_add(amount.nanos);
        if !amount.is_integer {
            let remedy = format!("write {}", Quantity::bytes(amount.nanos));
            found.stops(
                &own,
                "the static memory policy takes no fraction in `reservedMemory`",
                remedy,
            );
        }
        if numa_node < 0 || node.is_some_and(|node| node.lacks_numa_node(numa_node)) {
            found.stops(
                &own,
                format!("`reservedMemory` names NUMA node {numa_node}, which is not there"),
                "they count from 0",
            );
        }
    }
    if totals
        .iter()
        .any(|(kind, total)| *kind != "memory" && *total != 0)
    {
        found.stops(
            &own,
            "the static memory policy cannot reserve huge pages",
            "keep only memory in `reservedMemory`",
        );
    }
    let capacity = node.and_then(|node| node.facts.memory_bytes);
    let total = totals["memory"];
    let Some(needed) = reservations::total(config, "memory", capacity) else {
        let cause = "`reservedMemory` must match a share of the node's memory to the byte, or the kubelet stops";
        let remedy = "give `evictionHard.memory.available` as a quantity";
        if percentage(config.text("evictionHard.memory.available")).is_some() {
            let keys = [
                "reservedMemory",
                "evictionHard.memory.available",
                "memoryManagerPolicy",
            ];
            if total == 0 {
                found.stops(&keys, cause, remedy)
            } else {
                found.warn(&keys, cause, remedy)
            }
        }
        return;
    };
    let keys = reservations::keys(config, "memory");
    let keys = Vec::from_iter(own.into_iter().chain(keys.iter().map(String::as_str)));
    if needed == 0 {
        let remedy = "set `systemReserved.memory`, and `reservedMemory` to match";
        found.stops(
            &keys,
            "the static memory policy needs some memory reserved",
            remedy,
        );
    } else if total != needed {
        let total = Quantity::bytes(total);
        let needed = Quantity::bytes(needed);
        found.stops(
            &keys,
            format!(
                "the static memory policy needs `reservedMemory` ({total}) to add up to the reserved memory and the \
                 hard eviction threshold ({needed})"
            ),
            format!("on one NUMA node, set `reservedMemory: [{{numaNode: 0, limits: {{memory: {needed}}}}}]`"),
        );
    }
}
