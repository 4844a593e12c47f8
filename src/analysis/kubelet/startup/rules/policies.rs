//! Rules of the CPU manager's and the topology manager's policies.

use mcfgd_core::base::text::{brief, closest, list};

use super::findings::Findings;
use crate::kubelet::{
    discovery::version::{EXPECTED, Release},
    forecast::reservations,
    schema::{
        go::{self, CpuSet},
        key::Key,
        quantity::UNIT,
    },
    startup::problem::{Consequence, Problem},
};

/// A policy's option, with the releases in which it became alpha, beta and stable.
struct PolicyOption {
    name: &'static str,
    alpha: Release,
    beta: Release,
    stable: Release,
}

const NOT_YET: Release = Release::MAX;
#[rustfmt::skip]
const CPU_OPTIONS: [PolicyOption; 6] = [
    PolicyOption { name: "full-pcpus-only", alpha: 22, beta: 23, stable: 33 },
    PolicyOption { name: "distribute-cpus-across-numa", alpha: 23, beta: 33, stable: NOT_YET },
    PolicyOption { name: "align-by-socket", alpha: 25, beta: NOT_YET, stable: NOT_YET },
    PolicyOption { name: "distribute-cpus-across-cores", alpha: 31, beta: NOT_YET, stable: NOT_YET },
    PolicyOption { name: "strict-cpu-reservation", alpha: 32, beta: 33, stable: 35 },
    PolicyOption { name: "prefer-align-cpus-by-uncorecache", alpha: 32, beta: 34, stable: 36 },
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
#[rustfmt::skip]
const TOPOLOGY_OPTIONS: [PolicyOption; 2] = [
    PolicyOption { name: "prefer-closest-numa-nodes", alpha: 26, beta: 28, stable: 32 },
    PolicyOption { name: MOST_NUMA_NODES, alpha: 31, beta: 31, stable: 35 },
];

pub fn check(found: &mut Findings) {
    cpu(found);
    topology(found);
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
        reservations::total(config, "cpu", None).is_some_and(|total| total < UNIT / 2000);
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
        found.warn(&[OPTIONS], cause, "choose a policy, or remove the options");
    }
}

/// Checks the options in the map at key `map`. Its gates are `gate_prefix` with `AlphaOptions` or `BetaOptions`.
fn options(found: &mut Findings, map: &str, gate_prefix: &str, known: &[PolicyOption]) {
    let config = found.config;
    for (name, value) in config.pairs(map) {
        let key = format!("{map}.{}", brief(name));
        let Some(PolicyOption {
            alpha,
            beta,
            stable,
            ..
        }) = known.iter().find(|option| option.name == name)
        else {
            let names = || known.iter().map(|option| option.name);
            let near = closest(name, names()).map(|near| format!("did you mean `{near}`?"));
            let remedy = near.unwrap_or_else(|| format!("the options are {}", list(names())));
            let (consequence, cause) = match EXPECTED.contains(&config.release) {
                true => (Consequence::Stops, "is not an option"),
                false => (
                    Consequence::Uncertain,
                    "is unknown to mcfgd, and stops a kubelet that lacks it",
                ),
            };
            found.problems.push(Problem::in_name(
                consequence,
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
            let stage = if config.release < *beta {
                "Alpha"
            } else {
                "Beta"
            };
            found.needs_gate(&key, &format!("{gate_prefix}{stage}Options"));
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
