//! What the strings in a KubeletConfiguration must look like.

use std::net::IpAddr;

use mcfgd_core::base::HostPath;

use crate::kubelet::schema::{
    go::{self, CpuSet, MILLISECOND, SECOND},
    quantity::Quantity,
    types::Format::{self, OneOf, Rule},
};

pub const IP: Format = Rule(|text| text.parse::<IpAddr>().is_ok(), "an IP address");
pub const CPU_SET: Format = Rule(
    |text| CpuSet::parse(text).is_some(),
    "a list of CPUs such as 0-3,8, with no spaces",
);
pub const CLEAN_PATH: Format = Rule(
    |text| text.is_ascii() && HostPath::new(text).is_ok(),
    "an absolute ASCII path with no `..` or trailing slash",
);
pub const SOCKET: Format = Rule(
    |text| {
        text.split_once("://")
            .is_none_or(|(scheme, _)| scheme.eq_ignore_ascii_case("unix"))
    },
    "a Unix socket such as unix:///run/containerd/containerd.sock",
);
pub const COLLECTOR: Format = Rule(
    is_collector,
    "host:port, or an address that starts with dns:// or unix://",
);
pub const FILE_PATTERN: Format = Rule(
    |text| !text.is_empty() && !text.contains(['=', ',']),
    "a pattern with no `=` or `,`",
);

pub const NOT_NEGATIVE: Format = Rule(
    |text| lasts(text, 0, i64::MAX),
    "a duration such as 90s, not negative",
);
pub const SECOND_OR_OFF: Format = Rule(
    |text| lasts(text, 0, 0) || lasts(text, SECOND, i64::MAX),
    "0s, or at least 1s",
);
pub const QUOTA_PERIOD: Format = Rule(
    |text| lasts(text, MILLISECOND, SECOND),
    "between 1ms and 1s",
);
pub const LOG_INTERVAL: Format = Rule(|text| lasts(text, 3 * SECOND, i64::MAX), "at least 3s");
pub const BACK_OFF: Format = Rule(
    |text| lasts(text, SECOND, 300 * SECOND),
    "between 1s and 5m",
);

pub const RESERVABLE: Format = OneOf(&["cpu", "memory", "ephemeral-storage", "pid"]);
pub const AMOUNT: Format = Rule(
    |text| sign(text) >= Some(0),
    "a quantity such as 500m, 1Gi or 1G, not negative; in a snippet of mcfgd's, `cpu` and `memory` may also be \
     `auto` or a percentage below 100%",
);
pub const LOG_SIZE: Format = Rule(
    |text| Quantity::parse(text).is_some_and(|size| size.is_integer),
    "a size such as 50Mi or 50M, with no fraction before Ki, Mi or Gi",
);
pub const SHARE: Format = Rule(
    |text| {
        text.ends_with('%')
            && text
                .trim_end_matches('%')
                .parse()
                .is_ok_and(|n: i64| (0..=100).contains(&n))
    },
    "a whole percentage from 0% to 100%",
);
pub const MEMORY_KIND: Format = Rule(
    |text| text == "memory" || text.starts_with("hugepages-"),
    "memory, or hugepages- and a size",
);

pub const SIGNAL: Format = OneOf(&[
    "memory.available",
    "allocatableMemory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "containerfs.available",
    "containerfs.inodesFree",
    "pid.available",
]);
pub const THRESHOLD: Format = Rule(
    |text| {
        percentage(text).map_or(sign(text) == Some(1), |share| {
            (0.0..=100.0).contains(&share)
        })
    },
    "a quantity above zero such as 500Mi, or a percentage from 0% to 100%",
);
pub const RECLAIM: Format = Rule(
    |text| percentage(text).map_or(sign(text) >= Some(0), |share| share > 0.0),
    "a quantity such as 500Mi, or a percentage above zero",
);

pub const ENFORCEMENT: Format = OneOf(&[
    "pods",
    "system-reserved",
    "system-reserved-compressible",
    "kube-reserved",
    "kube-reserved-compressible",
    "none",
]);
pub const UNSAFE_SYSCTL: Format = Rule(
    |text| {
        is_sysctl(
            text.strip_suffix('*')
                .map_or(text.to_owned(), |start| format!("{start}x"))
                .as_str(),
        ) && is_namespaced(text.trim_end_matches('*'))
    },
    "a sysctl that pods have their own copy of: kernel.shm*, kernel.msg*, kernel.sem, fs.mqueue.* or net.*",
);
pub const POD_SYSCTL: Format = Rule(is_sysctl, "the name of a sysctl");
pub const TAINT_KEY: Format = Rule(
    is_qualified_name,
    "a name such as dedicated or example.com/dedicated",
);
pub const LABEL_VALUE: Format = Rule(is_label, "at most 63 letters, digits, `-`, `_` and `.`");
pub const IMAGE_PATTERN: Format = Rule(
    is_image_pattern,
    "an image's full name with no tag or digest, or a prefix and `/*`",
);

pub const CIPHER: Format = OneOf(&[
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_ECDSA_WITH_RC4_128_SHA",
    "TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305",
    "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_RSA_WITH_RC4_128_SHA",
    "TLS_RSA_WITH_3DES_EDE_CBC_SHA",
    "TLS_RSA_WITH_AES_128_CBC_SHA",
    "TLS_RSA_WITH_AES_128_CBC_SHA256",
    "TLS_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_RSA_WITH_AES_256_CBC_SHA",
    "TLS_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_RSA_WITH_RC4_128_SHA",
]);

/// The number before a `%`.
pub fn percentage(text: &str) -> Option<f32> {
    text.strip_suffix('%')?.trim_end_matches('%').parse().ok()
}

/// These two spellings turn an eviction threshold off.
pub fn is_off(threshold: &str) -> bool {
    matches!(threshold, "0%" | "100%")
}

pub fn is_qualified_name(text: &str) -> bool {
    let is_domain_part =
        |part| is_word(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-");
    match text.split_once('/') {
        Some((domain, name)) => {
            domain.len() <= 253 && domain.split('.').all(is_domain_part) && is_label(name)
        }
        None => is_label(text),
    }
}

fn is_label(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

/// Starts and ends with a `plain` character, and may have those of `inner` between.
fn is_word(text: &str, plain: fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || inner.contains(c))
}

fn lasts(text: &str, least: i64, most: i64) -> bool {
    go::duration(text).is_some_and(|nanos| (least..=most).contains(&nanos))
}

fn sign(text: &str) -> Option<i128> {
    Quantity::parse(text).map(|quantity| quantity.nanos.signum())
}

fn is_sysctl(name: &str) -> bool {
    let is_part = |part| is_word(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-_");
    name.len() <= 253 && name.split(['.', '/']).all(is_part)
}

fn is_namespaced(name: &str) -> bool {
    const KERNEL: [&str; 10] = [
        "sem",
        "shm",
        "shmall",
        "shmmax",
        "shmmni",
        "shm_rmid_forced",
        "msg",
        "msgmax",
        "msgmnb",
        "msgmni",
    ];
    let separator = name.chars().find(|c| matches!(c, '.' | '/')).unwrap_or('.');
    match name.split(separator).collect::<Vec<_>>().as_slice() {
        ["kernel", name] => KERNEL.contains(name),
        parts => matches!(parts, ["net", _, ..] | ["fs", "mqueue", _, ..]),
    }
}

fn is_collector(text: &str) -> bool {
    let (scheme, rest) = text
        .split_once("://")
        .unwrap_or((if text.contains("//") { "" } else { "dns" }, text));
    let host = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let port = host
        .rsplit(']')
        .next()
        .and_then(|end| end.rsplit_once(':'))
        .map_or("", |(_, port)| port);
    matches!(scheme, "dns" | "unix" | "unix-abstract")
        && !host.contains(' ')
        && port.bytes().all(|b| b.is_ascii_digit())
}

fn is_image_pattern(text: &str) -> bool {
    if let Some(prefix) = text.strip_suffix("/*") {
        return !prefix.is_empty() && !prefix.contains('*') && text.trim() == text;
    }
    let is_part = |part| {
        is_word(
            part,
            |c| c.is_ascii_lowercase() || c.is_ascii_digit(),
            "-_.",
        )
    };
    text.split_once('/').is_some_and(|(registry, name)| {
        (registry == "localhost" || registry.contains(['.', ':']))
            && is_word(registry, |c| c.is_ascii_alphanumeric(), "-.:")
            && name.split('/').all(is_part)
            && (registry != "docker.io" || name.contains('/'))
    })
}
