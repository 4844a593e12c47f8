//! CRI-O's own configuration, and the other files of the container tools, of which only the syntax is checked.

use mcfgd_core::base::Diagnostics;

use super::format::Format;
use crate::checks::{
    file::File,
    parse,
    schema::{
        Case, Schema, TEXTS,
        Type::{self, *},
    },
};

pub const CRIO: Format =
    Format::document(is_crio, |file, found| check_toml(&CRIO_SCHEMA, file, found));
pub const STORAGE: Format = Format::document(
    |file| file.is("/etc/containers/storage.conf"),
    |file, found| check_toml(&STORAGE_SCHEMA, file, found),
);
pub const OTHER_TOML: Format = Format::document(is_other_toml, |file, found| {
    parse::toml(file, found);
});
pub const OTHER_JSON: Format = Format::document(is_other_json, |file, found| {
    parse::json(file, found);
});
pub const OTHER_YAML: Format = Format::yaml(is_other_yaml, |file, found| {
    parse::yaml(file, found);
});

const CRIO_RUNTIME: Type = Open(&[
    (
        "default_runtime conmon_cgroup seccomp_profile apparmor_profile infra_ctr_cpuset",
        Text,
    ),
    ("cgroup_manager", OneOf("systemd cgroupfs")),
    (
        "log_level",
        OneOf("fatal panic error warn warning info debug trace"),
    ),
    ("pids_limit log_size_max ctr_stop_timeout", Integer),
    (
        "selinux read_only drop_infra_ctr device_ownership_from_security_context",
        Boolean,
    ),
    (
        "default_ulimits default_capabilities default_sysctls default_env hooks_dir allowed_devices",
        TEXTS,
    ),
    ("runtimes workloads", MapOf(&Open(&[]))),
]);

const CRIO_IMAGE: Type = Open(&[
    (
        "pause_image pause_image_auth_file global_auth_file signature_policy default_transport",
        Text,
    ),
    ("insecure_registries pinned_images", TEXTS),
]);

const CRIO_SCHEMA: Schema = Schema {
    reader: "CRI-O",
    case: Case::Ignored,
    root: Closed(&[(
        "crio",
        Open(&[
            ("root runroot storage_driver log_dir", Text),
            ("storage_option", TEXTS),
            ("runtime", CRIO_RUNTIME),
            ("image", CRIO_IMAGE),
            (
                "network",
                Open(&[("network_dir", Text), ("plugin_dirs", TEXTS)]),
            ),
            (
                "metrics",
                Open(&[("enable_metrics", Boolean), ("metrics_port", Integer)]),
            ),
            ("api tracing nri stats", Open(&[])),
        ]),
    )]),
};

const STORAGE_SCHEMA: Schema = Schema {
    reader: "CRI-O",
    case: Case::Ignored,
    root: Closed(&[(
        "storage",
        Open(&[
            ("driver graphroot runroot imagestore", Text),
            ("options", Open(&[])),
        ]),
    )]),
};

/// CRI-O reads every file in its drop-in folder, whatever the name.
fn is_crio(file: &File) -> bool {
    file.is("/etc/crio/crio.conf") || file.path.is_within("/etc/crio/crio.conf.d")
}

fn is_other_toml(file: &File) -> bool {
    file.is("/etc/containers/containers.conf")
        || (file.folder() == "/etc/containers/containers.conf.d" && file.name_ends_with(&[".conf"]))
        || (file.path.is_within("/etc/containerd") && file.name_ends_with(&[".toml"]))
}

fn is_other_json(file: &File) -> bool {
    let folders = [
        "/etc/containers",
        "/etc/crio",
        "/etc/containerd",
        "/etc/cdi",
        "/var/lib/kubelet/seccomp",
    ];
    // Docker accepts an empty daemon.json.
    let is_dockers = file.is("/etc/docker/daemon.json") && !file.bytes.trim_ascii().is_empty();
    is_dockers
        || (file.name_ends_with(&[".json"])
            && folders.iter().any(|folder| file.path.is_within(folder)))
}

fn is_other_yaml(file: &File) -> bool {
    file.is("/etc/crictl.yaml")
        || (file.folder() == "/etc/containers/registries.d" && file.name_ends_with(&[".yaml"]))
}

fn check_toml(schema: &Schema, file: &File, found: &mut Diagnostics) {
    if let Some(config) = parse::toml(file, found) {
        schema.check(file, &config, found);
    }
}
