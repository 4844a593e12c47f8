//! Why the kernel lacks a sysctl key: for good, or only for now.

use mcfgd_core::stored::SysctlKey;

use super::running::{Kernel, Reading};

/// The start of some keys, and the module that brings all of them.
const OF_ONE_MODULE: [(&str, &str); 13] = [
    ("net.bridge.", "br_netfilter"),
    ("net.netfilter.nf_conntrack_", "nf_conntrack"),
    ("net.nf_conntrack_max", "nf_conntrack"),
    ("net.ipv4.vs.", "ip_vs"),
    ("net.ipv6.", "ipv6"),
    ("net.mpls.", "mpls_router"),
    ("net.sctp.", "sctp"),
    ("net.smc.", "smc"),
    ("net.tipc.", "tipc"),
    ("dev.raid.", "md_mod"),
    ("fs.fuse.", "fuse"),
    ("fs.xfs.", "xfs"),
    ("fs.binfmt_misc.", "binfmt_misc"),
];

/// The starts of keys that several modules share, so that no one module's presence proves a key wrong.
const OF_SEVERAL_MODULES: [&str; 11] = [
    "net.netfilter.",
    "net.ipv4.vs.lblc",
    "net.dccp.",
    "net.rds.",
    "net.rdma_ucm.",
    "net.iw_cm.",
    "sunrpc.",
    "fs.nfs.",
    "fscache.",
    "dev.",
    "xen.",
];

#[derive(Debug, PartialEq, Eq)]
pub enum Absence {
    /// The key is for this network interface, which does not exist yet.
    Interface(String),
    /// The key comes with a module that is not loaded yet. That is this one, if it is known.
    Module(Option<&'static str>),
    /// The kernel has no such key, and nothing that mcfgd knows of would bring it.
    Unknown,
}

/// `key` is one that `kernel` lacks.
pub fn why_missing(kernel: &dyn Kernel, key: &SysctlKey) -> Absence {
    let exists =
        |parts: &[&str]| kernel.sysctl(&SysctlKey::new(&parts.join("/"))) != Reading::Missing;
    let parts = key.parts();
    if let [
        net @ "net",
        family,
        group @ ("conf" | "neigh"),
        interface,
        setting,
    ] = parts[..]
        && exists(&[net, family, group, "lo"])
    {
        // Every interface has the same keys as the loopback one.
        let is_setting = exists(&[net, family, group, "lo", setting]);
        return if is_setting && !exists(&[net, family, group, interface]) {
            Absence::Interface(interface.to_owned())
        } else {
            Absence::Unknown
        };
    }
    let name = key.to_string();
    let shared = OF_SEVERAL_MODULES
        .iter()
        .filter(|start| name.starts_with(**start))
        .map(|start| start.len())
        .max();
    // The longer match counts.
    match OF_ONE_MODULE
        .iter()
        .find(|(start, _)| name.starts_with(start) && Some(start.len()) > shared)
    {
        Some((_, module)) if kernel.is_loaded(module) && has_siblings(kernel, &parts) => {
            Absence::Unknown
        }
        Some((_, module)) => Absence::Module(Some(module)),
        None if shared.is_some() => Absence::Module(None),
        None => Absence::Unknown,
    }
}

/// The name that the kernel has in place of the first part of `key` that it lacks, if the two differ only by a typo.
/// The likeness must be close: `tcp_tw_recycle` is a retired key, and no misspelling of `tcp_tw_reuse`.
pub fn misspelt_name(kernel: &dyn Kernel, key: &SysctlKey) -> Option<String> {
    let of_parts = |parts: &[&str]| SysctlKey::new(&format!("/{}", parts.join("/")));
    let is_missing = |parts: &[&str]| kernel.sysctl(&of_parts(parts)) == Reading::Missing;
    let mut parts = key.parts();
    // Every interface has the same keys as the loopback one.
    if let ["net", _, "conf" | "neigh", interface, _] = &mut parts[..] {
        *interface = "lo";
    }
    let at = (0..parts.len()).find(|at| is_missing(&parts[..=*at]))?;
    let plain = |name: &str| name.to_lowercase().replace('-', "_");
    let word = plain(std::mem::replace(&mut parts[at], "*"));
    let tolerance = if word.len() < 10 { 1 } else { 2 };
    let others = kernel.matching(&of_parts(&parts));
    let names = others
        .iter()
        .filter_map(|other| other.parts().get(at).copied());
    names
        .filter(|name| name.len().abs_diff(word.len()) <= tolerance)
        .map(|name| (strsim::damerau_levenshtein(&word, &plain(name)), name))
        .filter(|(distance, _)| *distance <= tolerance)
        .min()
        .map(|(_, name)| name.to_owned())
}

/// A module can be loaded and still have none of its keys, as `ipv6` with `disable=1`.
fn has_siblings(kernel: &dyn Kernel, parts: &[&str]) -> bool {
    let group = &parts[..parts.len().saturating_sub(1)];
    kernel.sysctl(&SysctlKey::new(&group.join("/"))) == Reading::Group
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::running::FakeKernel;

    #[test]
    fn a_retired_key_is_no_misspelling() {
        let keys = [
            "fs.file-max",
            "net.ipv4.tcp_tw_reuse",
            "net.ipv4.conf.lo.rp_filter",
            "net.ipv6.conf.lo.forwarding",
            "vm.max_map_count",
        ];
        let kernel = FakeKernel {
            sysctls: keys.map(|key| (key, "0")).into(),
            ..FakeKernel::default()
        };
        for (key, meant) in [
            ("fs.may_detach_mounts", None),
            ("net.ipv4.tcp_tw_recycle", None),
            ("net.ipv6.conf.all.rp_filter", None),
            ("kernel.exec-shield", None),
            ("fs.file_max", Some("file-max")),
            ("vm.max_map_cont", Some("max_map_count")),
            ("vn.max_map_count", Some("vm")),
            ("net.ip4.tcp_tw_reuse", Some("ipv4")),
            ("net.ipv4.conf.cni0.rp_fliter", Some("rp_filter")),
        ] {
            let found = misspelt_name(&kernel, &SysctlKey::new(key));
            assert_eq!(found.as_deref(), meant, "{key}");
        }
    }

    #[test]
    fn a_key_may_wait_for_its_interface_or_its_module() {
        let kernel = FakeKernel {
            sysctls: vec![
                ("net.ipv4.conf.lo.rp_filter", "0"),
                ("net.netfilter.nf_conntrack_max", "1"),
            ],
            modules: vec!["nf_conntrack", "ipv6"],
        };
        for (key, absence) in [
            (
                "net.ipv4.conf.cni0.rp_filter",
                Absence::Interface("cni0".into()),
            ),
            ("net.ipv4.conf.cni0.rp_fliter", Absence::Unknown),
            ("net.ipv4.conf.lo.rp_fliter", Absence::Unknown),
            (
                "net.bridge.bridge-nf-call-iptables",
                Absence::Module(Some("br_netfilter")),
            ),
            (
                "net.ipv6.conf.all.forwarding",
                Absence::Module(Some("ipv6")),
            ),
            ("net.netfilter.nf_conntrack_maxx", Absence::Unknown),
            ("net.netfilter.nf_log_all_netns", Absence::Module(None)),
            ("sunrpc.tcp_slot_table_entries", Absence::Module(None)),
            ("vm.max_map_cont", Absence::Unknown),
        ] {
            assert_eq!(why_missing(&kernel, &SysctlKey::new(key)), absence, "{key}");
        }
    }
}
