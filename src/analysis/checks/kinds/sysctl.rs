//! sysctl.d files. systemd-sysctl skips a key that the kernel lacks, and still succeeds.

use mcfgd_core::{
    base::{
        Diagnostic, Diagnostics,
        text::{invisible_name, is_invisible},
    },
    stored::SysctlKey,
};

use super::format::Format;
use crate::{
    checks::{file::File, schema::is_misspelling},
    kernel::{self, Assignment, SysctlLine},
};

pub const FORMAT: Format = Format::lines(|file| kernel::SYSCTL.has(file.path), check);

/// The folders of /proc/sys that are common on any architecture. Modules can add more.
const USUAL_TOP_LEVEL: [&str; 12] = [
    "abi", "crypto", "debug", "dev", "fs", "fscache", "kernel", "net", "sunrpc", "user", "vm",
    "xen",
];

/// Keys that are often set. Each takes only integers, and no other key is within one letter of it.
const COMMON_KEYS: [&str; 22] = [
    "fs.aio-max-nr",
    "fs.file-max",
    "fs.inotify.max_queued_events",
    "fs.inotify.max_user_instances",
    "fs.inotify.max_user_watches",
    "kernel.panic",
    "kernel.panic_on_oops",
    "kernel.pid_max",
    "net.bridge.bridge-nf-call-arptables",
    "net.bridge.bridge-nf-call-ip6tables",
    "net.bridge.bridge-nf-call-iptables",
    "net.core.netdev_max_backlog",
    "net.core.rmem_max",
    "net.core.somaxconn",
    "net.core.wmem_max",
    "net.ipv4.ip_forward",
    "net.ipv4.ip_local_port_range",
    "net.netfilter.nf_conntrack_max",
    "vm.max_map_count",
    "vm.nr_hugepages",
    "vm.overcommit_memory",
    "vm.swappiness",
];

/// A value that Kubernetes relies on.
struct Needed {
    key: &'static str,
    value: i64,
    otherwise: &'static str,
}

const NO_POD_TRAFFIC: &str = "the node would forward no traffic for its pods";
const KUBELET_INSISTS: &str =
    "the kubelet sets it back when it starts, or with `protectKernelDefaults` refuses to start";

const NEEDED: [Needed; 8] = [
    Needed {
        key: "net.ipv4.ip_forward",
        value: 1,
        otherwise: NO_POD_TRAFFIC,
    },
    Needed {
        key: "net.ipv4.conf.all.forwarding",
        value: 1,
        otherwise: NO_POD_TRAFFIC,
    },
    Needed {
        key: "net.ipv6.conf.all.forwarding",
        value: 1,
        otherwise: "the node would forward no IPv6 traffic for its pods",
    },
    Needed {
        key: "net.bridge.bridge-nf-call-iptables",
        value: 1,
        otherwise: "pods on a bridge would not reach Services or be covered by network policies",
    },
    Needed {
        key: "vm.overcommit_memory",
        value: 1,
        otherwise: KUBELET_INSISTS,
    },
    Needed {
        key: "vm.panic_on_oom",
        value: 0,
        otherwise: KUBELET_INSISTS,
    },
    Needed {
        key: "kernel.panic",
        value: 10,
        otherwise: KUBELET_INSISTS,
    },
    Needed {
        key: "kernel.panic_on_oops",
        value: 1,
        otherwise: KUBELET_INSISTS,
    },
];

fn check(file: &File, found: &mut Diagnostics) {
    if file.has_byte_order_mark() {
        found.push(file.byte_order_mark_error("systemd-sysctl"));
        return;
    }
    let has_ipv6 = !disables_ipv6(file);
    for line in file.lines(&kernel::COMMENT_MARKS) {
        if let Some(fault) = check_characters(line.text) {
            found.push(fault.at(&line.place));
            continue;
        }
        let findings = match SysctlLine::parse(line.text) {
            SysctlLine::Exclusion(_) => Vec::new(),
            SysctlLine::Malformed => vec![
                Diagnostic::error("systemd-sysctl cannot read this line")
                    .help("write one key, `=` and its value, as in `vm.max_map_count = 262144`"),
            ],
            SysctlLine::Assignment(assignment) => {
                let findings = [
                    check_key(file, &assignment),
                    check_value(file, &assignment),
                    check_needed(&assignment, has_ipv6),
                    check_override(file, &assignment),
                ];
                findings.into_iter().flatten().collect()
            }
        };
        found.extend(findings.into_iter().map(|finding| finding.at(&line.place)));
    }
}

/// Text that is copied from a web page often has no-break spaces. They may stand only in a comment or in free text.
fn check_characters(line: &str) -> Option<Diagnostic> {
    let name = invisible_name(line.chars().find(|c| is_invisible(*c))?);
    if let SysctlLine::Assignment(Assignment { key, value, .. }) = SysctlLine::parse(line) {
        let is_broken_number = value.contains(is_invisible)
            && kernel::integers(&value.replace(is_invisible, " ")).is_some();
        if !is_broken_number && !key.to_string().contains(is_invisible) {
            return None;
        }
    }
    let fault = Diagnostic::error(format!(
        "systemd-sysctl cannot use this line: it has {name}"
    ));
    Some(fault.help("type the line again, with plain spaces"))
}

/// Whether this file, or another one on the node, turns IPv6 off.
fn disables_ipv6(file: &File) -> bool {
    let key = SysctlKey::new("net.ipv6.conf.all.disable_ipv6");
    let disables = |it: &Assignment| it.key == key && kernel::is_same_value(&it.value, "1");
    let mut lines = file.lines(&kernel::COMMENT_MARKS);
    let on_node = file.node.sysctls().assignment(&key);
    on_node.is_some_and(|winner| disables(&winner.assignment))
        || lines.any(|line| matches!(SysctlLine::parse(line.text), SysctlLine::Assignment(it) if disables(&it)))
}

/// On a running node, the kernel itself is asked instead.
fn check_key(file: &File, assignment: &Assignment) -> Option<Diagnostic> {
    let key = assignment.key.to_string();
    if file.node.is_live
        || assignment.may_fail
        || assignment.key.is_glob()
        || COMMON_KEYS.contains(&key.as_str())
    {
        return None;
    }
    let remedy = match COMMON_KEYS.iter().find(|known| is_misspelling(&key, known)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if USUAL_TOP_LEVEL.contains(&key.split('.').next()?) => return None,
        None => "write the key as `sysctl -a` lists it, starting with a word such as net, vm, fs or kernel".to_owned(),
    };
    Some(
        Diagnostic::warning(format!(
            "the kernel is unlikely to have the key {}",
            file.quote(&key)
        ))
        .help(remedy),
    )
}

fn check_value(file: &File, assignment: &Assignment) -> Option<Diagnostic> {
    let key = assignment.key.to_string();
    let value = assignment.value.as_str();
    if value.contains(" #") || value.contains("\t#") || value.contains(" ;") {
        let warning =
            Diagnostic::warning("the comment is written to the kernel as a part of the value");
        return Some(warning.help("put the comment on a line of its own"));
    }
    let is_quoted_number = value.starts_with(['"', '\''])
        && kernel::integers(value.trim_matches(['"', '\''])).is_some();
    let needs_integer =
        COMMON_KEYS.contains(&key.as_str()) || (is_quoted_number && !key.starts_with("kernel."));
    if !needs_integer || kernel::integers(value).is_some() {
        return None;
    }
    let fault = Diagnostic::error(format!(
        "the kernel takes only integers for {}",
        file.quote(&key)
    ))
    .help("write plain digits, with no quotes, commas or units; a switch is 0 or 1");
    Some(if assignment.may_fail {
        fault.into_warning()
    } else {
        fault
    })
}

fn check_needed(assignment: &Assignment, has_ipv6: bool) -> Option<Diagnostic> {
    let key = assignment.key.to_string();
    if key.starts_with("net.ipv6.") && !has_ipv6 {
        return None;
    }
    let Needed {
        key,
        value,
        otherwise,
    } = NEEDED.iter().find(|needed| needed.key == key)?;
    (kernel::integers(&assignment.value)? != [i128::from(*value)]).then(|| {
        let fault = Diagnostic::error(format!("Kubernetes needs `{key} = {value}`: {otherwise}"))
            .help("remove this line");
        // Whether the others do harm depends on the pod network and on the kubelet's settings.
        if *otherwise == NO_POD_TRAFFIC {
            fault
        } else {
            fault.into_warning()
        }
    })
}

fn check_override(file: &File, assignment: &Assignment) -> Option<Diagnostic> {
    let winner = file.node.sysctls().assignment(&assignment.key)?;
    let is_later_file =
        kernel::SYSCTL.drop_ins.reads(file.path) && winner.line.file.name() > file.path.name();
    (is_later_file && !kernel::is_same_value(&winner.assignment.value, &assignment.value)).then(
        || {
            let key = file.quote(&assignment.key.to_string());
            Diagnostic::warning(format!(
                "{key} has no effect here: {} is read later, and sets another value",
                winner.line.file
            ))
            .without_effect(std::slice::from_ref(file.path))
            .help(format!(
                "give this file a name that sorts after {}",
                winner.line.file.name()
            ))
        },
    )
}
