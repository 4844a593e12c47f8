//! Rules on cgroups and on the enforcement of reservations.

use std::collections::BTreeSet;

use serde_json::Value;

use super::findings::Findings;

pub fn check(found: &mut Findings) {
    const ENFORCE: &str = "enforceNodeAllocatable";
    let config = found.config;
    let enforced = Vec::from_iter(config.items(ENFORCE).iter().filter_map(Value::as_str));
    if BTreeSet::from_iter(&enforced).len() < enforced.len() {
        found.stops(
            &[ENFORCE],
            format!("`{ENFORCE}` has an item twice"),
            "remove one",
        );
    } else if enforced.contains(&"none") && enforced.len() > 1 {
        found.stops(
            &[ENFORCE],
            format!("`none` must stand alone in `{ENFORCE}`"),
            "remove it, or the other items",
        );
    }
    let is_enforced = enforced
        .iter()
        .any(|item| *item != "none" || config.release < 31);
    if is_enforced && config.get("cgroupsPerQOS") == false {
        let remedy = format!("set `cgroupsPerQOS: true`, or `{ENFORCE}: [none]` on 1.31 or later");
        found.stops(
            &[ENFORCE, "cgroupsPerQOS"],
            format!("`{ENFORCE}` needs `cgroupsPerQOS`"),
            remedy,
        );
    }
    for (whole, cgroup) in [
        ("system-reserved", "systemReservedCgroup"),
        ("kube-reserved", "kubeReservedCgroup"),
    ] {
        let part = format!("{whole}-compressible");
        let has_whole = enforced.contains(&whole);
        let has_part = enforced.contains(&part.as_str());
        if has_whole && has_part {
            found.stops(
                &[ENFORCE],
                format!("`{ENFORCE}` cannot have both {whole} and {part}"),
                "remove one",
            );
        }
        if has_part && config.release < 32 {
            found.stops(
                &[ENFORCE],
                format!("{part} in `{ENFORCE}` came with 1.32"),
                "remove it",
            );
        }
        if (has_whole || has_part) && !config.is_set(cgroup) {
            found.stops(
                &[ENFORCE, cgroup],
                format!("{whole} in `{ENFORCE}` needs `{cgroup}`"),
                "name an existing cgroup",
            );
        }
        if config.is_set("reservedSystemCPUs") && config.is_set(cgroup) {
            let cause = format!("`reservedSystemCPUs` and `{cgroup}` exclude each other");
            found.stops(&["reservedSystemCPUs", cgroup], cause, "remove one");
        }
    }
    if config.is_set("systemCgroups") && !config.is_set("cgroupRoot") {
        found.stops(
            &["systemCgroups", "cgroupRoot"],
            "`systemCgroups` needs `cgroupRoot`",
            "set `cgroupRoot: /` too",
        );
    }
}
