//! Every field of KubeletConfiguration v1beta1: its type and range, its default, its flag, and the release that
//! brought it if that was after 1.28. The few defaults that depend on other fields are in `layers.rs`.

use super::types::{
    Field,
    Format::{Any, OneOf},
    Type::{self, Bool, Duration, DurationOrNanos, Float, List, Map, Quantity, Struct, Text},
    field, int,
};
use crate::kubelet::startup::formats::*;

const MAX: i64 = i32::MAX as i64;
const INT32: Type = int(i32::MIN as i64, MAX);
const INT64: Type = int(i64::MIN, i64::MAX);
const COUNT: Type = int(0, MAX);
const PORT: Type = int(0, 65535);
const STRING: Type = Text(Any);
const DURATION: Type = Duration(Any);

pub const CONFIGURATION: Type = Struct(FIELDS);

#[rustfmt::skip]
const FIELDS: &[Field] = &[
    // Pods and where they come from
    field("maxPods", COUNT).or("110").flag("max-pods"),
    field("podsPerCore", COUNT).flag("pods-per-core"),
    field("podPidsLimit", INT64).if_absent("-1").flag("pod-max-pids"),
    field("podLogsDir", Text(CLEAN_PATH)).or("/var/log/pods").since(30),
    field("staticPodPath", STRING).flag("pod-manifest-path"),
    field("staticPodURL", STRING).flag("manifest-url"),
    field("staticPodURLHeader", Map(Any, &List(&STRING))).flag("manifest-url-header"),
    field("syncFrequency", Duration(NOT_NEGATIVE)).or("1m").flag("sync-frequency"),
    field("fileCheckFrequency", Duration(NOT_NEGATIVE)).or("20s").flag("file-check-frequency"),
    field("httpCheckFrequency", DURATION).or("20s").flag("http-check-frequency"),
    field("runOnce", Bool).flag("runonce"),
    field("seccompDefault", Bool).if_absent("false"),
    field("allowedUnsafeSysctls", List(&Text(UNSAFE_SYSCTL))).flag("allowed-unsafe-sysctls"),
    field("defaultPodSysctls", Map(POD_SYSCTL, &STRING)).since(37),
    field("singleProcessOOMKill", Bool).optional().since(32),
    field("crashLoopBackOff", Struct(&[field("maxContainerRestartPeriod", Duration(BACK_OFF)).optional()])).since(32),
    field("userNamespaces", Struct(&[field("idsPerPod", int(65536, u32::MAX as i64)).optional()])).optional().since(33),
    field("configMapAndSecretChangeDetectionStrategy", Text(OneOf(&["Get", "Cache", "Watch"]))).or("Watch"),

    // The kubelet's own servers
    field("enableServer", Bool).if_absent("true").flag("enable-server"),
    field("address", Text(IP)).or("0.0.0.0").flag("address"),
    field("port", PORT).or("10250").flag("port"),
    field("readOnlyPort", PORT).flag("read-only-port"),
    field("healthzPort", PORT).if_absent("10248").flag("healthz-port"),
    field("healthzBindAddress", STRING).or("127.0.0.1").flag("healthz-bind-address"),
    field("tlsCertFile", STRING).flag("tls-cert-file"),
    field("tlsPrivateKeyFile", STRING).flag("tls-private-key-file"),
    field("tlsCipherSuites", List(&Text(CIPHER))).flag("tls-cipher-suites"),
    field("tlsCurvePreferences", List(&int(1, 65535))).since(36),
    field("tlsMinVersion", Text(OneOf(&["VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"])))
        .flag("tls-min-version"),
    field("rotateCertificates", Bool).flag("rotate-certificates"),
    field("serverTLSBootstrap", Bool).flag("rotate-server-certificates"),
    field("authentication", Struct(&[
        field("x509", Struct(&[field("clientCAFile", STRING).flag("client-ca-file")])),
        field("webhook", Struct(&[
            field("enabled", Bool).if_absent("true").flag("authentication-token-webhook"),
            field("cacheTTL", DURATION).or("2m").flag("authentication-token-webhook-cache-ttl"),
        ])),
        field("anonymous", Struct(&[field("enabled", Bool).if_absent("false").flag("anonymous-auth")])),
    ])),
    field("authorization", Struct(&[
        field("mode", Text(OneOf(&["AlwaysAllow", "Webhook"]))).or("Webhook").flag("authorization-mode"),
        field("webhook", Struct(&[
            field("cacheAuthorizedTTL", DURATION).or("5m").flag("authorization-webhook-cache-authorized-ttl"),
            field("cacheUnauthorizedTTL", DURATION).or("30s").flag("authorization-webhook-cache-unauthorized-ttl"),
        ])),
    ])),
    field("streamingConnectionIdleTimeout", DURATION).or("4h").flag("streaming-connection-idle-timeout"),
    field("enableDebuggingHandlers", Bool).if_absent("true").flag("enable-debugging-handlers"),
    field("enableContentionProfiling", Bool).flag("contention-profiling"),
    field("enableProfilingHandler", Bool).if_absent("true"),
    field("enableDebugFlagsHandler", Bool).if_absent("true"),
    field("enableSystemLogHandler", Bool).if_absent("true"),
    field("enableSystemLogQuery", Bool).if_absent("false"),
    field("showHiddenMetricsForVersion", STRING),

    // The API server and the Node
    field("kubeAPIQPS", COUNT).if_absent("50").flag("kube-api-qps"),
    field("kubeAPIBurst", COUNT).or("100").flag("kube-api-burst"),
    field("eventRecordQPS", COUNT).if_absent("50").flag("event-qps"),
    field("eventBurst", COUNT).or("100").flag("event-burst"),
    field("contentType", STRING).or("application/vnd.kubernetes.protobuf").flag("kube-api-content-type"),
    field("nodeStatusUpdateFrequency", DURATION).or("10s").flag("node-status-update-frequency"),
    field("nodeStatusReportFrequency", DURATION).or("5m"),
    field("nodeLeaseDurationSeconds", COUNT).or("40"),
    field("nodeStatusMaxImages", int(-1, MAX)).if_absent("50").flag("node-status-max-images"),
    field("registerNode", Bool).if_absent("true").flag("register-node"),
    field("registerWithTaints", List(&Struct(&[
        field("key", Text(TAINT_KEY)).if_absent("\"\""),
        field("value", Text(LABEL_VALUE)),
        field("effect", Text(OneOf(&["NoSchedule", "PreferNoSchedule", "NoExecute"]))).or("\"\""),
        field("timeAdded", STRING).optional(),
    ]))).flag("register-with-taints"),
    field("providerID", STRING).flag("provider-id"),

    // Networks
    field("clusterDomain", STRING).flag("cluster-domain"),
    field("clusterDNS", List(&STRING)).flag("cluster-dns"),
    field("resolvConf", STRING).if_absent("/etc/resolv.conf").flag("resolv-conf"),
    field("podCIDR", STRING).flag("pod-cidr"),
    field("hairpinMode", Text(OneOf(&["promiscuous-bridge", "hairpin-veth", "none"]))).or("promiscuous-bridge")
        .flag("hairpin-mode"),
    field("makeIPTablesUtilChains", Bool).if_absent("true").flag("make-iptables-util-chains"),
    field("iptablesMasqueradeBit", int(0, 31)).if_absent("14"),
    field("iptablesDropBit", int(0, 31)).if_absent("15"),

    // The runtime, images, volumes and containers' logs
    field("containerRuntimeEndpoint", Text(SOCKET)).or("unix:///run/containerd/containerd.sock")
        .flag("container-runtime-endpoint"),
    field("imageServiceEndpoint", Text(SOCKET)).flag("image-service-endpoint"),
    field("runtimeRequestTimeout", Duration(NOT_NEGATIVE)).or("2m").flag("runtime-request-timeout"),
    field("registryPullQPS", COUNT).if_absent("5").flag("registry-qps"),
    field("registryBurst", COUNT).or("10").flag("registry-burst"),
    field("serializeImagePulls", Bool).if_absent("true").flag("serialize-image-pulls"),
    field("maxParallelImagePulls", int(1, MAX)).optional(),
    field("imagePullCredentialsVerificationPolicy", Text(OneOf(&[
        "NeverVerify", "NeverVerifyPreloadedImages", "NeverVerifyAllowlistedImages", "AlwaysVerify",
    ]))).since(33),
    field("preloadedImagesVerificationAllowlist", List(&Text(IMAGE_PATTERN))).since(33),
    field("imageMinimumGCAge", DURATION).or("2m").flag("minimum-image-ttl-duration"),
    field("imageMaximumGCAge", Duration(NOT_NEGATIVE)).or("0s").since(29),
    field("imageGCHighThresholdPercent", int(0, 100)).if_absent("85").flag("image-gc-high-threshold"),
    field("imageGCLowThresholdPercent", int(0, 100)).if_absent("80").flag("image-gc-low-threshold"),
    field("volumeStatsAggPeriod", DURATION).or("1m").flag("volume-stats-agg-period"),
    field("volumePluginDir", STRING).or("/usr/libexec/kubernetes/kubelet-plugins/volume/exec/")
        .flag("volume-plugin-dir"),
    field("enableControllerAttachDetach", Bool).if_absent("true").flag("enable-controller-attach-detach"),
    field("containerLogMaxSize", Text(LOG_SIZE)).or("10Mi").flag("container-log-max-size"),
    field("containerLogMaxFiles", int(2, MAX)).if_absent("5").flag("container-log-max-files"),
    field("containerLogMaxWorkers", int(1, MAX)).if_absent("1").since(30),
    field("containerLogMonitorInterval", Duration(LOG_INTERVAL)).if_absent("10s").since(30),

    // Cgroups and reservations
    field("cgroupDriver", Text(OneOf(&["cgroupfs", "systemd"]))).or("cgroupfs").flag("cgroup-driver"),
    field("cgroupRoot", STRING).flag("cgroup-root"),
    field("cgroupsPerQOS", Bool).if_absent("true").flag("cgroups-per-qos"),
    field("kubeletCgroups", STRING).flag("kubelet-cgroups"),
    field("systemCgroups", STRING).flag("system-cgroups"),
    field("failCgroupV1", Bool).if_absent("false").flag("fail-cgroupv1").since(31),
    field("systemReserved", Map(RESERVABLE, &Text(AMOUNT))).flag("system-reserved"),
    field("kubeReserved", Map(RESERVABLE, &Text(AMOUNT))).flag("kube-reserved"),
    field("systemReservedCgroup", STRING).flag("system-reserved-cgroup"),
    field("kubeReservedCgroup", STRING).flag("kube-reserved-cgroup"),
    field("reservedSystemCPUs", Text(CPU_SET)).flag("reserved-cpus"),
    field("enforceNodeAllocatable", List(&Text(ENFORCEMENT))).if_absent("[\"pods\"]").flag("enforce-node-allocatable"),
    field("qosReserved", Map(OneOf(&["memory"]), &Text(SHARE))).flag("qos-reserved"),
    field("localStorageCapacityIsolation", Bool).if_absent("true").flag("local-storage-capacity-isolation"),
    field("cpuCFSQuota", Bool).if_absent("true").flag("cpu-cfs-quota"),
    field("cpuCFSQuotaPeriod", Duration(QUOTA_PERIOD)).if_absent("100ms").flag("cpu-cfs-quota-period"),
    field("memoryThrottlingFactor", Float).if_absent("0.9"),
    field("memoryReservationPolicy", Text(OneOf(&["None", "TieredReservation"]))).or("None").since(36),
    field("failSwapOn", Bool).if_absent("true").flag("fail-swap-on"),
    field("memorySwap", Struct(&[field("swapBehavior", Text(OneOf(&["NoSwap", "LimitedSwap"])))])),
    field("oomScoreAdj", int(-1000, 1000)).if_absent("-999").flag("oom-score-adj"),
    field("maxOpenFiles", int(0, i64::MAX)).or("1000000").flag("max-open-files"),
    field("protectKernelDefaults", Bool).flag("protect-kernel-defaults"),

    // Resource managers
    field("cpuManagerPolicy", Text(OneOf(&["none", "static"]))).or("none").flag("cpu-manager-policy"),
    field("cpuManagerPolicyOptions", Map(Any, &STRING)).flag("cpu-manager-policy-options"),
    field("cpuManagerReconcilePeriod", DURATION).or("10s").flag("cpu-manager-reconcile-period"),
    field("memoryManagerPolicy", Text(OneOf(&["None", "Static"]))).or("None").flag("memory-manager-policy"),
    field("reservedMemory", List(&Struct(&[
        field("numaNode", INT32).or("0"),
        field("limits", Map(MEMORY_KIND, &Quantity)),
    ]))).flag("reserved-memory"),
    field("topologyManagerPolicy", Text(OneOf(&["none", "best-effort", "restricted", "single-numa-node"]))).or("none")
        .flag("topology-manager-policy"),
    field("topologyManagerScope", Text(OneOf(&["container", "pod"]))).or("container").flag("topology-manager-scope"),
    field("topologyManagerPolicyOptions", Map(Any, &STRING)).flag("topology-manager-policy-options"),

    // Eviction and shutdown
    field("evictionHard", Map(SIGNAL, &Text(THRESHOLD))).optional().flag("eviction-hard"),
    field("evictionSoft", Map(SIGNAL, &Text(THRESHOLD))).flag("eviction-soft"),
    field("evictionSoftGracePeriod", Map(SIGNAL, &Text(NOT_NEGATIVE))).flag("eviction-soft-grace-period"),
    field("evictionMinimumReclaim", Map(SIGNAL, &Text(RECLAIM))).flag("eviction-minimum-reclaim"),
    field("evictionPressureTransitionPeriod", DURATION).or("5m").flag("eviction-pressure-transition-period"),
    field("evictionMaxPodGracePeriod", INT32).flag("eviction-max-pod-grace-period"),
    field("mergeDefaultEvictionSettings", Bool).if_absent("false").since(33),
    field("kernelMemcgNotification", Bool).flag("kernel-memcg-notification"),
    field("shutdownGracePeriod", Duration(SECOND_OR_OFF)).or("0s"),
    field("shutdownGracePeriodCriticalPods", Duration(SECOND_OR_OFF)).or("0s"),
    field("shutdownGracePeriodByPodPriority", List(&Struct(&[
        field("priority", INT32).or("0"),
        field("shutdownGracePeriodSeconds", INT64).or("0"),
    ]))),

    // Features, logs and traces
    field("featureGates", Map(Any, &Bool)).flag("feature-gates"),
    field("logging", Struct(&[
        field("format", Text(OneOf(&["text", "json"]))).or("text").flag("logging-format"),
        field("flushFrequency", DurationOrNanos).or("5s").flag("log-flush-frequency"),
        field("verbosity", COUNT).or("0").flag("v"),
        field("vmodule", List(&Struct(&[
            field("filePattern", Text(FILE_PATTERN)).if_absent("\"\""),
            field("verbosity", COUNT).or("0"),
        ]))).flag("vmodule"),
        field("options", Struct(&[
            field("text", Struct(&[
                field("splitStream", Bool).flag("log-text-split-stream"),
                field("infoBufferSize", Quantity).or("0").flag("log-text-info-buffer-size"),
            ])).since(30),
            field("json", Struct(&[
                field("splitStream", Bool).flag("log-json-split-stream"),
                field("infoBufferSize", Quantity).or("0").flag("log-json-info-buffer-size"),
            ])),
        ])),
    ])),
    field("tracing", Struct(&[
        field("endpoint", Text(COLLECTOR)).optional(),
        field("samplingRatePerMillion", int(0, 1_000_000)).optional(),
    ])).optional(),
];
