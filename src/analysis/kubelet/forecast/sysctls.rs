//! Which sysctls the kubelet lets a pod set.

use super::pod::Pod;
use crate::kubelet::config::effective::Config;

pub const KEY: &str = "allowedUnsafeSysctls";
/// Those that need no permission, in any release. A pod that runs has passed its own release's list.
const SAFE: [&str; 14] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_notsent_lowat",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_slow_start_after_idle",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
];

/// One that `pod` sets, and that a kubelet with `config` does not allow.
pub fn forbidden<'a>(pod: &'a Pod, config: &Config) -> Option<&'a str> {
    let mut names = pod.sysctls.iter().map(String::as_str);
    names.find(|name| !is_allowed(name, config))
}

/// Whether `after` forbids something that `before` allows.
pub fn are_narrowed(before: &Config, after: &Config) -> bool {
    patterns(before).any(|pattern| !is_allowed(&pattern, after))
}

fn is_allowed(name: &str, config: &Config) -> bool {
    let name = dotted(name);
    let matches = |pattern: String| match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => name == pattern,
    };
    SAFE.contains(&name.as_str()) || patterns(config).any(matches)
}

fn patterns(config: &Config) -> impl Iterator<Item = String> {
    let items = config.items(KEY).iter();
    items.filter_map(|item| item.as_str().map(dotted))
}

fn dotted(name: &str) -> String {
    name.replace('/', ".")
}
