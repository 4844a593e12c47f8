//! Rules on images, shutdown, eviction and pods.

use super::findings::Findings;
use crate::kubelet::{
    schema::{
        fields::CONFIGURATION,
        go,
        types::{Format, Type},
    },
    startup::{formats::is_off, problem::Consequence},
};

pub fn check(found: &mut Findings) {
    images(found);
    shutdown(found);
    eviction(found);
    pods(found);
    unlikely_values(found);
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
        let soft = format!("evictionSoft.{signal}");
        let grace = format!("evictionSoftGracePeriod.{signal}");
        if config.get(&grace).is_null() {
            found.stops(
                &[&soft, &grace],
                format!("`{soft}` has no grace period"),
                format!("set `{grace}` too"),
            );
        }
    }
}

fn pods(found: &mut Findings) {
    let config = found.config;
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
fn unlikely_values(found: &mut Findings) {
    let config = found.config;
    // A negative `volumeStatsAggPeriod` turns the statistics off.
    let is_negative = |name| name != "volumeStatsAggPeriod" && config.nanos(name) < 0;
    for field in CONFIGURATION
        .fields()
        .iter()
        .filter(|field| matches!(field.kind, Type::Duration(Format::Any)))
    {
        if is_negative(field.name) {
            let is_refused = field.name == "imageMinimumGCAge" && config.release >= 36;
            found.add(
                if is_refused {
                    Consequence::Stops
                } else {
                    Consequence::Uncertain
                },
                &[field.name],
                format!("`{}` is negative", field.name),
                "give it a length above zero",
            );
        }
    }
    if (1..1024).contains(&config.int("maxOpenFiles")) {
        found.warn(
            &["maxOpenFiles"],
            "`maxOpenFiles` may be too few for the kubelet to run",
            "the default is 1000000",
        );
    }
    let pods = config.int("maxPods");
    if pods > 0 && !(30..=500).contains(&pods) {
        let remedy = "check that the node's size and its pod network suit it";
        found.warn(
            &["maxPods"],
            format!("`maxPods` ({pods}) is far outside the usual 110 to 250"),
            remedy,
        );
    }
}
