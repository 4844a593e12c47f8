//! Rules of the CPU, memory and topology managers.

use std::collections::{BTreeMap, BTreeSet};

use super::{Findings, Machine};
use crate::{
    base::text::{brief, closest, list},
    kubelet::{
        config::Config,
        fault::{Fault, Harm},
        formats::{is_off, percentage},
        go::{self, CpuSet},
        quantity::{Quantity, UNIT},
        schema::Key,
        version::{KNOWN, Release},
    },
};

/// A policy's option, with the releases in which it became alpha, beta and stable.
type PolicyOption = (&'static str, [Release; 3]);

const LATER: Release = Release::MAX;
const CPU_OPTIONS: [PolicyOption; 6] = [
    ("full-pcpus-only", [22, 23, 33]),
    ("distribute-cpus-across-numa", [23, 33, LATER]),
    ("align-by-socket", [25, LATER, LATER]),
    ("distribute-cpus-across-cores", [31, LATER, LATER]),
    ("strict-cpu-reservation", [32, 33, LATER]),
    ("prefer-align-cpus-by-uncorecache", [32, 34, LATER]),
];
const CPU_CONFLICTS: [[&str; 2]; 4] = [
    ["full-pcpus-only", "distribute-cpus-across-cores"],
    [
        "distribute-cpus-across-numa",
        "distribute-cpus-across-cores",
    ],
    [
        "prefer-align-cpus-by-uncorecache",
        "distribute-cpus-across-cores",
    ],
    [
        "prefer-align-cpus-by-uncorecache",
        "distribute-cpus-across-numa",
    ],
];
const MOST_NUMA_NODES: &str = "max-allowable-numa-nodes";
const TOPOLOGY_OPTIONS: [PolicyOption; 2] = [
    ("prefer-closest-numa-nodes", [26, 28, 32]),
    (MOST_NUMA_NODES, [31, 31, LATER]),
];

pub fn check(found: &mut Findings, machine: Option<&Machine>) {
    cpu(found);
    topology(found);
    reserved_memory(found);
    if found.config.text("memoryManagerPolicy") == "Static" {
        static_memory(found, machine);
    }
}

/// What is kept from pods of one resource, in billionths, with the keys that say so.
/// `None` if one of them cannot be read, or is a share of a `capacity` that is not known.
pub fn reserved(
    config: &Config,
    resource: &str,
    signal: Option<&str>,
    capacity: Option<u64>,
) -> Option<(i128, Vec<String>)> {
    let mut keys = vec![
        format!("systemReserved.{resource}"),
        format!("kubeReserved.{resource}"),
    ];
    keys.extend(signal.map(|signal| format!("evictionHard.{signal}")));
    let amount = |key: &String| match config.text(key) {
        text if text.is_empty() || is_off(text) => Some(0),
        text => match percentage(text) {
            Some(share) => {
                Some(((capacity? as f64 * f64::from(share / 100.0)) as i128).saturating_mul(UNIT))
            }
            None => Quantity::parse(text).map(|quantity| quantity.nanos),
        },
    };
    let total = keys
        .iter()
        .try_fold(0i128, |sum, key| Some(sum.saturating_add(amount(key)?)))?;
    Some((total, keys))
}

fn cpu(found: &mut Findings) {
    const OPTIONS: &str = "cpuManagerPolicyOptions";
    let config = found.config;
    if config.text("cpuManagerPolicy") == "none" && config.is_set(OPTIONS) {
        let cause = format!("`{OPTIONS}` needs the static CPU policy");
        found.stops(
            &[OPTIONS, "cpuManagerPolicy"],
            cause,
            "set `cpuManagerPolicy: static`, or remove the options",
        );
    }
    if config.text("cpuManagerPolicy") != "static" {
        return;
    }
    // The kubelet rounds a reservation to thousandths of a CPU.
    let has_none =
        reserved(config, "cpu", None, None).is_some_and(|(total, _)| total < UNIT / 2000);
    if has_none && CpuSet::parse(config.text("reservedSystemCPUs")).is_none() {
        found.stops(
            &[
                "cpuManagerPolicy",
                "systemReserved.cpu",
                "kubeReserved.cpu",
                "reservedSystemCPUs",
            ],
            "the static CPU policy needs some CPU reserved",
            "set `systemReserved.cpu`, `kubeReserved.cpu` or `reservedSystemCPUs` too",
        );
    }
    options(found, OPTIONS, "CPUManagerPolicy", &CPU_OPTIONS);
    let is_on = |key: &String| go::boolean(config.text(key)) == Some(true);
    for keys in CPU_CONFLICTS.map(|names| names.map(|name| format!("{OPTIONS}.{name}"))) {
        if keys.iter().all(is_on) {
            let [one, other] = &keys;
            found.stops(
                &[one, other],
                format!("`{one}` and `{other}` exclude each other"),
                "remove one",
            );
        }
    }
    let by_socket = format!("{OPTIONS}.align-by-socket");
    if is_on(&by_socket) && config.text("topologyManagerPolicy") == "single-numa-node" {
        let cause = format!("`{by_socket}` does not go with the topology policy single-numa-node");
        found.stops(&[&by_socket, "topologyManagerPolicy"], cause, "remove one");
    }
}

fn topology(found: &mut Findings) {
    const OPTIONS: &str = "topologyManagerPolicyOptions";
    if found.config.text("topologyManagerPolicy") != "none" {
        options(found, OPTIONS, "TopologyManagerPolicy", &TOPOLOGY_OPTIONS);
    } else if found.config.is_set(OPTIONS) {
        let cause = format!("`{OPTIONS}` has no effect while `topologyManagerPolicy` is none");
        found.doubt(&[OPTIONS], cause, "choose a policy, or remove the options");
    }
}

/// `gates` is how the names of the gates for the alpha and the beta options start.
fn options(found: &mut Findings, map: &str, gates: &str, known: &[PolicyOption]) {
    let config = found.config;
    for (name, value) in config.pairs(map) {
        let key = format!("{map}.{}", brief(name));
        let Some((_, [alpha, beta, stable])) = known.iter().find(|(known, _)| *known == name)
        else {
            let names = || known.iter().map(|(name, _)| *name);
            let near = closest(name, names()).map(|near| format!("did you mean `{near}`?"));
            let remedy = near.unwrap_or_else(|| format!("the options are {}", list(names())));
            let (harm, cause) = match KNOWN.contains(&config.release) {
                true => (Harm::Stops, "is not an option"),
                false => (
                    Harm::Doubtful,
                    "is unknown to mcfgd, and stops a kubelet that lacks it",
                ),
            };
            found.faults.push(Fault::in_name(
                harm,
                Key::parse(&key),
                format!("`{key}` {cause}"),
                remedy,
            ));
            continue;
        };
        if config.release < *alpha {
            found.stops(
                &[&key],
                format!("`{key}` came with 1.{alpha}"),
                "remove it until the kubelet is upgraded",
            );
        } else if config.release < *stable {
            found.needs_gate(
                &key,
                &format!(
                    "{gates}{}Options",
                    if config.release < *beta {
                        "Alpha"
                    } else {
                        "Beta"
                    }
                ),
            );
        }
        if name == MOST_NUMA_NODES && !value.parse().is_ok_and(|most: i64| most >= 8) {
            found.stops(
                &[&key],
                format!("`{key}` must be a number of at least 8"),
                "correct the value",
            );
        } else if name != MOST_NUMA_NODES && go::boolean(value).is_none() {
            found.stops(
                &[&key],
                format!("`{key}` must be \"true\" or \"false\""),
                "correct the value",
            );
        }
    }
}

/// Each NUMA node, kind of memory and amount in `reservedMemory`.
fn limits(config: &Config) -> impl Iterator<Item = (i64, &str, Quantity)> {
    config.items("reservedMemory").iter().flat_map(|item| {
        let node = item["numaNode"].as_i64().unwrap_or_default();
        let limits = item["limits"].as_object().into_iter().flatten();
        limits.filter_map(move |(kind, amount)| {
            Some((node, kind.as_str(), Quantity::parse(amount.as_str()?)?))
        })
    })
}

fn reserved_memory(found: &mut Findings) {
    let mut seen = BTreeSet::new();
    for (node, kind, amount) in limits(found.config) {
        let what = format!("{} on NUMA node {node}", brief(kind));
        if amount.nanos == 0 {
            found.stops(
                &["reservedMemory"],
                format!("`reservedMemory` has zero for {what}"),
                "leave it out",
            );
        }
        if !seen.insert((node, kind)) {
            found.stops(
                &["reservedMemory"],
                format!("`reservedMemory` has {what} twice"),
                "keep one",
            );
        }
    }
}

fn static_memory(found: &mut Findings, machine: Option<&Machine>) {
    let config = found.config;
    let own = ["reservedMemory", "memoryManagerPolicy"];
    let mut totals = BTreeMap::<_, i128>::from([("memory", 0)]);
    for (node, kind, amount) in limits(config) {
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
        if node < 0 || machine.is_some_and(|machine| machine.lacks_numa_node(node)) {
            found.stops(
                &own,
                format!("`reservedMemory` names NUMA node {node}, which is not there"),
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
    let signal = machine.map_or(Some("memory.available"), |machine| {
        machine.signal("memory.available")
    });
    let capacity = machine.and_then(|machine| machine.facts.memory_bytes);
    let total = totals["memory"];
    let Some((needed, keys)) = reserved(config, "memory", signal, capacity) else {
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
                found.doubt(&keys, cause, remedy)
            }
        }
        return;
    };
    let keys = Vec::from_iter(own.into_iter().chain(keys.iter().map(String::as_str)));
    if needed == 0 {
        let remedy = "set `systemReserved.memory`, and `reservedMemory` to match";
        found.stops(
            &keys,
            "the static memory policy needs some memory reserved",
            remedy,
        );
    } else if total != needed {
        let (total, needed) = (Quantity::bytes(total), Quantity::bytes(needed));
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
