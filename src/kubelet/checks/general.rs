//! Rules on images, shutdown, eviction, cgroups, servers and logs.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Findings;
use crate::kubelet::{
    fields::CONFIGURATION,
    formats::is_off,
    go::{self, MILLISECOND},
    quantity::Quantity,
    schema::{Format, Type},
};

/// Keys that may be set only with a feature gate on.
const GATED: [(&str, &str); 11] = [
    ("imageMaximumGCAge", "ImageMaximumGCAge"),
    ("serverTLSBootstrap", "RotateKubeletServerCertificate"),
    ("shutdownGracePeriod", "GracefulNodeShutdown"),
    (
        "shutdownGracePeriodByPodPriority",
        "GracefulNodeShutdownBasedOnPodPriority",
    ),
    ("memorySwap.swapBehavior", "NodeSwap"),
    (
        "crashLoopBackOff.maxContainerRestartPeriod",
        "KubeletCrashLoopBackOffMax",
    ),
    (
        "imagePullCredentialsVerificationPolicy",
        "KubeletEnsureSecretPulledImages",
    ),
    (
        "preloadedImagesVerificationAllowlist",
        "KubeletEnsureSecretPulledImages",
    ),
    ("enableSystemLogQuery", "NodeLogQuery"),
    (
        "topologyManagerPolicyOptions",
        "TopologyManagerPolicyOptions",
    ),
    ("defaultPodSysctls", "DefaultPodSysctls"),
];

pub fn check(found: &mut Findings) {
    for rule in [
        gates, images, shutdown, eviction, cgroups, ports, tls, logs, pods, oddities,
    ] {
        rule(found);
    }
}

fn gates(found: &mut Findings) {
    let config = found.config;
    for (key, gate) in GATED.into_iter().filter(|(key, _)| config.is_set(key)) {
        found.needs_gate(key, gate);
    }
    if go::duration(config.text("cpuCFSQuotaPeriod"))
        .is_some_and(|period| period != 100 * MILLISECOND)
    {
        found.needs_gate("cpuCFSQuotaPeriod", "CustomCPUCFSQuotaPeriod");
    }
    if config.text("memoryReservationPolicy") == "TieredReservation" {
        found.needs_gate("memoryReservationPolicy", "MemoryQoS");
    }
}

fn images(found: &mut Findings) {
    let config = found.config;
    let keys @ [high_key, low_key] = ["imageGCHighThresholdPercent", "imageGCLowThresholdPercent"];
    if let [Some(high), Some(low)] = keys.map(|key| config.get(key).as_i64())
        && low >= high
    {
        found.stops(
            &keys,
            format!("`{low_key}` ({low}) must be below `{high_key}` ({high})"),
            "set both together",
        );
    }
    let keys @ [oldest, youngest] = ["imageMaximumGCAge", "imageMinimumGCAge"];
    if config.nanos(oldest) > 0 && config.nanos(oldest) <= config.nanos(youngest) {
        let least = go::duration_text(config.nanos(youngest));
        found.stops(
            &keys,
            format!("`{oldest}` must be longer than `{youngest}` ({least})"),
            "lengthen it, or set it to 0s",
        );
    }
    if config.is("serializeImagePulls") && config.int("maxParallelImagePulls") > 1 {
        found.stops(
            &["maxParallelImagePulls", "serializeImagePulls"],
            "`maxParallelImagePulls` cannot be above 1 while `serializeImagePulls` is true",
            "set `serializeImagePulls: false` too",
        );
    }
    let keys @ [allowlist, policy] = [
        "preloadedImagesVerificationAllowlist",
        "imagePullCredentialsVerificationPolicy",
    ];
    if config.is_set(allowlist) && config.text(policy) != "NeverVerifyAllowlistedImages" {
        let remedy = format!("set `{policy}: NeverVerifyAllowlistedImages`");
        found.stops(
            &keys,
            format!("`{allowlist}` does not go with this `{policy}`"),
            remedy,
        );
    }
}

fn shutdown(found: &mut Findings) {
    let config = found.config;
    let keys @ [critical, all] = ["shutdownGracePeriodCriticalPods", "shutdownGracePeriod"];
    if config.nanos(critical) > config.nanos(all).max(0) {
        let total = go::duration_text(config.nanos(all));
        found.stops(
            &keys,
            format!("`{critical}` is part of `{all}` ({total}) and cannot be longer"),
            "set both together",
        );
    }
    let by_priority = "shutdownGracePeriodByPodPriority";
    if config.is_set(by_priority) && config.is_set(all) {
        let remedy = format!("remove one, or set `{all}` and `{critical}` to 0s");
        found.stops(
            &[by_priority, all],
            format!("`{by_priority}` and `{all}` exclude each other"),
            remedy,
        );
    }
}

fn eviction(found: &mut Findings) {
    let config = found.config;
    for (signal, _) in config
        .pairs("evictionSoft")
        .filter(|(_, threshold)| !is_off(threshold))
    {
        let (soft, grace) = (
            format!("evictionSoft.{signal}"),
            format!("evictionSoftGracePeriod.{signal}"),
        );
        if config.get(&grace).is_null() {
            found.stops(
                &[&soft, &grace],
                format!("`{soft}` has no grace period"),
                format!("set `{grace}` too"),
            );
        }
    }
}

fn cgroups(found: &mut Findings) {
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
        let (has_whole, has_part) = (enforced.contains(&whole), enforced.contains(&part.as_str()));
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

fn ports(found: &mut Findings) {
    let config = found.config;
    let is_open = |key: &str| config.int(key) > 0 && (key != "port" || config.is("enableServer"));
    let addresses = [config.text("address"), config.text("healthzBindAddress")];
    let share_address = addresses[0] == addresses[1]
        || addresses
            .iter()
            .any(|text| matches!(*text, "0.0.0.0" | "::"));
    for keys @ [one, other] in [
        ["readOnlyPort", "port"],
        ["healthzPort", "port"],
        ["healthzPort", "readOnlyPort"],
    ] {
        let collide =
            config.int(one) == config.int(other) && (one != "healthzPort" || share_address);
        if is_open(one) && is_open(other) && collide {
            found.stops(
                &keys,
                format!("`{one}` and `{other}` are both {}", config.int(one)),
                "choose a free port",
            );
        }
    }
    if config.get("port") == 0 {
        found.stops(
            &["port"],
            "`port` must be between 1 and 65535",
            "correct the value",
        );
    }
}

fn tls(found: &mut Findings) {
    let config = found.config;
    let keys @ [certificate, key] = ["tlsCertFile", "tlsPrivateKeyFile"];
    if config.is("enableServer") && config.is_set(certificate) != config.is_set(key) {
        found.stops(
            &keys,
            format!("`{certificate}` and `{key}` need each other"),
            "set both or neither",
        );
    }
    let needed = [
        "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
        "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    ];
    let suites = config.items("tlsCipherSuites");
    let are_used = config.is("enableServer") && config.text("tlsMinVersion") != "VersionTLS13";
    if are_used
        && !suites.is_empty()
        && !suites
            .iter()
            .any(|suite| needed.iter().any(|name| suite == name))
    {
        let remedy = format!("add {} or {}", needed[0], needed[1]);
        found.stops(
            &["tlsCipherSuites", "tlsMinVersion"],
            "`tlsCipherSuites` lacks a suite that HTTP/2 needs",
            remedy,
        );
    }
}

fn logs(found: &mut Findings) {
    let config = found.config;
    if config.text("logging.format") == "json" {
        found.needs_gate("logging.format", "LoggingBetaOptions");
        if config.is_set("logging.vmodule") {
            let cause = "`logging.vmodule` works only with the text format";
            found.stops(
                &["logging.vmodule", "logging.format"],
                cause,
                "remove one of the two",
            );
        }
    }
    for format in ["text", "json"] {
        let [split, buffer] = ["splitStream", "infoBufferSize"]
            .map(|name| format!("logging.options.{format}.{name}"));
        if config.is(&split) {
            found.needs_gate(&split, "LoggingAlphaOptions");
        }
        if Quantity::parse(config.text(&buffer)).is_some_and(|size| size.nanos != 0) {
            found.needs_gate(&buffer, "LoggingAlphaOptions");
        }
    }
    let keys @ [query, handler] = ["enableSystemLogQuery", "enableSystemLogHandler"];
    if config.is(query) && config.get(handler) == false {
        found.stops(
            &keys,
            format!("`{query}` needs `{handler}`"),
            format!("set `{handler}: true`"),
        );
    }
    let (key, previous) = (
        "showHiddenMetricsForVersion",
        format!("1.{}", config.release.saturating_sub(1)),
    );
    if config.is_set(key) && config.text(key) != previous {
        let remedy = "it must follow every upgrade, so remove it when you can";
        found.stops(
            &[key],
            format!("`{key}` must name the release before the kubelet's"),
            remedy,
        );
    }
}

fn pods(found: &mut Findings) {
    const BLOCK: i64 = 65536;
    let config = found.config;
    let ids = "userNamespaces.idsPerPod";
    if config.int(ids) % BLOCK != 0 {
        found.stops(
            &[ids],
            format!("`{ids}` must be a multiple of {BLOCK}"),
            "correct the value",
        );
    }
    // Every pod may need a block of the 2^32 IDs, and the first is the host's.
    let (pods, most) = (
        config.int("maxPods"),
        (1 << 32) / config.int(ids).max(BLOCK) - 1,
    );
    if pods >= BLOCK {
        found.stops(
            &["maxPods"],
            format!("user namespaces have IDs for only {} pods", BLOCK - 1),
            "lower `maxPods`",
        );
    } else if pods > most {
        let cause = format!("`{ids}` leaves IDs for only {most} pods, fewer than `maxPods`");
        found.doubt(&[ids, "maxPods"], cause, "lower one of the two");
    }
    if config
        .items("registerWithTaints")
        .iter()
        .any(|taint| taint.get("timeAdded").is_some())
    {
        found.stops(
            &["registerWithTaints"],
            "a taint in `registerWithTaints` has `timeAdded`",
            "remove it",
        );
    }
    if config
        .get("memoryThrottlingFactor")
        .as_f64()
        .is_some_and(|factor| factor <= 0.0 || factor > 1.0)
    {
        let cause = "`memoryThrottlingFactor` must be above 0 and at most 1";
        found.stops(&["memoryThrottlingFactor"], cause, "correct the value");
    }
    if config.is("runOnce") {
        found.stops(
            &["runOnce"],
            "`runOnce` cannot be set for a kubelet that is a service",
            "remove it",
        );
    }
}

/// Values that the kubelet takes and that nobody is likely to mean.
fn oddities(found: &mut Findings) {
    let config = found.config;
    // A negative `volumeStatsAggPeriod` turns the statistics off.
    let may_run_backwards = |name| name != "volumeStatsAggPeriod" && config.nanos(name) < 0;
    for field in CONFIGURATION
        .fields()
        .iter()
        .filter(|field| matches!(field.kind, Type::Duration(Format::Any)))
    {
        if may_run_backwards(field.name) {
            found.doubt(
                &[field.name],
                format!("`{}` is negative", field.name),
                "give it a length above zero",
            );
        }
    }
    if (1..1024).contains(&config.int("maxOpenFiles")) {
        found.doubt(
            &["maxOpenFiles"],
            "`maxOpenFiles` may be too few for the kubelet to run",
            "the default is 1000000",
        );
    }
    let pods = config.int("maxPods");
    if pods > 0 && !(30..=500).contains(&pods) {
        let remedy = "check that the node's size and its pod network suit it";
        found.doubt(
            &["maxPods"],
            format!("`maxPods` ({pods}) is far outside the usual 110 to 250"),
            remedy,
        );
    }
}
