//! The keys of containerd's configuration, from all releases between 1.6 and 2.3.

use crate::checks::schema::{
    Case, Schema, TEXTS,
    Type::{self, *},
};

pub const SCHEMA: Schema = Schema {
    reader: "containerd",
    case: Case::Ignored,
    root: Closed(&[
        ("version oom_score", Integer),
        ("root state temp plugin_dir", Text),
        ("disabled_plugins required_plugins imports", TEXTS),
        ("grpc ttrpc", SOCKET),
        (
            "debug",
            Open(&[("address level format", Text), ("uid gid", Integer)]),
        ),
        (
            "metrics",
            Open(&[("address", Text), ("grpc_histogram", Boolean)]),
        ),
        ("cgroup", Open(&[("path", Text)])),
        ("timeouts", MapOf(&Duration)),
        // `subreaper` and `no_subreaper` are from releases before 1.6, and still common.
        (
            "proxy_plugins stream_processors subreaper no_subreaper",
            Any,
        ),
        ("plugins", Open(&[(CRI_PLUGINS, CRI)])),
    ]),
};

/// The sections of the CRI plugin: in version 1 of the file, in version 2, and the two of version 3.
pub const CRI_PLUGINS: &str =
    "cri io.containerd.grpc.v1.cri io.containerd.cri.v1.runtime io.containerd.cri.v1.images";

const SOCKET: Type = Open(&[
    (
        "address tcp_address tcp_tls_ca tcp_tls_cert tcp_tls_key",
        Text,
    ),
    (
        "uid gid max_recv_message_size max_send_message_size",
        Integer,
    ),
]);

const CRI: Type = Closed(&[
    (
        "sandbox_image snapshotter stream_server_address stream_server_port unset_seccomp_profile",
        Text,
    ),
    (
        "stream_idle_timeout image_pull_progress_timeout drain_exec_sync_io_timeout \
         stats_retention_period",
        Duration,
    ),
    (
        "max_concurrent_downloads max_container_log_line_size selinux_category_range \
         concurrent_layer_fetch_buffer",
        Integer,
    ),
    (
        "device_ownership_from_security_context disable_apparmor disable_cgroup \
         disable_hugetlb_controller disable_proc_mount disable_snapshot_annotations \
         disable_tcp_service discard_unpacked_layers enable_cdi enable_criu enable_selinux \
         enable_tls_streaming enable_unprivileged_icmp enable_unprivileged_ports \
         ignore_image_defined_volumes image_pull_with_sync_fs netns_mounts_under_state_dir \
         restrict_oom_score_adj systemd_cgroup tolerate_missing_hugetlb_controller \
         use_local_image_pull",
        Boolean,
    ),
    ("cdi_spec_dirs ignore_deprecation_warnings", TEXTS),
    ("pinned_images", MapOf(&Text)),
    (
        "stats_collect_period image_decryption runtime_platforms x509_key_pair_streaming",
        Any,
    ),
    ("containerd", RUNTIMES),
    ("cni", CNI),
    ("registry", REGISTRY),
]);

const RUNTIMES: Type = Closed(&[
    ("snapshotter default_runtime_name", Text),
    (
        "no_pivot disable_snapshot_annotations discard_unpacked_layers \
         ignore_blockio_not_enabled_errors ignore_rdt_not_enabled_errors",
        Boolean,
    ),
    ("default_runtime untrusted_workload_runtime", RUNTIME),
    ("runtimes", MapOf(&RUNTIME)),
]);

const RUNTIME: Type = Closed(&[
    (
        "runtime_type runtime_path runtime_engine runtime_root base_runtime_spec cni_conf_dir \
         snapshotter sandbox_mode sandboxer io_type",
        Text,
    ),
    (
        "privileged_without_host_devices privileged_without_host_devices_all_devices_allowed \
         cgroup_writable disable_pause_image_pull",
        Boolean,
    ),
    ("cni_max_conf_num", Integer),
    ("pod_annotations container_annotations", TEXTS),
    (
        "options",
        Open(&[
            ("SystemdCgroup NoPivotRoot NoNewKeyring", Boolean),
            ("BinaryName Root ShimCgroup ConfigPath TypeUrl", Text),
        ]),
    ),
]);

const CNI: Type = Closed(&[
    ("bin_dir conf_dir conf_template ip_pref", Text),
    ("bin_dirs", TEXTS),
    ("max_conf_num", Integer),
    ("setup_serially use_internal_loopback", Boolean),
]);

const REGISTRY: Type = Closed(&[
    ("config_path", Text),
    // `rewrite` is an addition of k3s and RKE2.
    (
        "mirrors",
        MapOf(&Closed(&[("endpoint", TEXTS), ("rewrite", Any)])),
    ),
    ("configs", MapOf(&Closed(&[("auth", AUTH), ("tls", TLS)]))),
    ("auths", MapOf(&AUTH)),
    ("headers", Any),
]);

const AUTH: Type = Closed(&[("username password auth identitytoken", Text)]);

const TLS: Type = Closed(&[
    ("ca_file cert_file key_file", Text),
    ("insecure_skip_verify", Boolean),
]);
