//! Verdicts on snippets.

use proptest::prelude::*;

use super::*;
use crate::kubelet::{
    discovery::version::EXPECTED, schema::fields::CONFIGURATION, startup::values,
};

#[test]
fn what_the_kubelet_takes_is_accepted() {
    for body in [
        "# nothing yet",
        "maxPods: 2e2\n---\n",
        "maxPods: 0\nport: 0\ntopologyManagerPolicy: ''\npodPidsLimit: -5",
        "maxParallelImagePulls: 5\nserializeImagePulls: null",
        "evictionHard: {memory.available: 0%, pid.available: 99.9%, imagefs.available: null}",
        "evictionSoft: {memory.available: 100%}\nevictionSoftGracePeriod: {nodefs.available: 1m}",
        "systemReserved: {memory: 1.Gi, cpu: '.5'}\ncpuManagerPolicy: static",
        "cpuManagerPolicy: static\nreservedSystemCPUs: 0-1\ncpuManagerPolicyOptions: {full-pcpus-only: '1'}",
        "memoryManagerPolicy: Static\nreservedMemory: [{limits: {memory: 104857600}}]",
        "allowedUnsafeSysctls: [kernel.shm*, net/ipv4/ip_forward, fs.mqueue.*]",
        "tlsCipherSuites: [TLS_RSA_WITH_AES_128_CBC_SHA]\ntlsMinVersion: VersionTLS13",
        "registerWithTaints: [{key: example.com/a, timeAdded: null}]",
        "featureGates: {AllAlpha: true}\ncrashLoopBackOff: {maxContainerRestartPeriod: 10s}",
        "logging: {flushFrequency: 1000000000}\ntracing: {endpoint: 'localhost:4317'}",
    ] {
        TestNode::new().snippet(body).is_clean();
    }
}

#[test]
fn what_would_stop_the_kubelet_is_refused_once() {
    for (body, words) in [
        ("maxPods: 1.5", "a whole number"),
        ("maxPods: 3000000000", "between 0 and 2147483647"),
        ("maxPods: 65536", "only 65535 pods"),
        ("<<: {maxPods: 150}\nmaxPods: 160", "duplicate key"),
        ("syncFrequency: 0", "give it a unit"),
        ("fileCheckFrequency: -1s", "not negative"),
        (
            "imageMaximumGCAge: 1m",
            "longer than `imageMinimumGCAge` (2m0s)",
        ),
        ("imageGCLowThresholdPercent: 101", "between 0 and 100"),
        ("imageGCLowThresholdPercent: 85", "must be below"),
        ("maxParallelImagePulls: 5", "serializeImagePulls: false"),
        ("containerLogMaxSize: 0.5Gi", "no fraction"),
        ("containerLogMaxFiles: 0", "at least 2"),
        ("kubeReserved: {cpu: 1}", "put it in quotes"),
        ("evictionHard: {memory.available: '0'}", "above zero"),
        ("evictionSoft: {nodefs.available: 5%}", "no grace period"),
        (
            "evictionMinimumReclaim: {memory.available: 0%}",
            "percentage above zero",
        ),
        ("shutdownGracePeriodCriticalPods: 5s", "cannot be longer"),
        (
            "shutdownGracePeriod: 5s\nshutdownGracePeriodByPodPriority: [{priority: 0}]",
            "exclude each other",
        ),
        (
            "shutdownGracePeriod: 5s\nfeatureGates: {AllBeta: false}",
            "GracefulNodeShutdown",
        ),
        ("cpuManagerPolicy: None", "did you mean `none`?"),
        (
            "cpuManagerPolicy: static\nsystemReserved: {cpu: '0'}",
            "some CPU reserved",
        ),
        (
            "cpuManagerPolicy: static\nreservedSystemCPUs: '0'\ncpuManagerPolicyOptions: {align-by-socket: 'f'}",
            "Alpha",
        ),
        (
            "topologyManagerPolicy: restricted\ntopologyManagerPolicyOptions: {max-allowable-numa-nodes: '4'}",
            "least 8",
        ),
        (
            "memoryManagerPolicy: Static\nkubeReserved: {memory: 1Gi}",
            "{memory: 1124Mi}",
        ),
        (
            "reservedMemory: [{limits: {memory: 1Gi}}, {numaNode: 0, limits: {memory: 1}}]",
            "twice",
        ),
        (
            "enforceNodeAllocatable: [pods, kube-reserved]",
            "kubeReservedCgroup",
        ),
        ("enforceNodeAllocatable: [pods, none]", "stand alone"),
        ("readOnlyPort: 10248", "are both 10248"),
        ("address: localhost", "an IP address"),
        ("tlsCertFile: /etc/a.crt", "need each other"),
        ("tlsCipherSuites: [TLS_AES_128_GCM_SHA256]", "HTTP/2"),
        ("allowedUnsafeSysctls: [kernel.*]", "own copy"),
        (
            "registerWithTaints: [{effect: NoSchedule}]",
            "`registerWithTaints.0.key` must be given",
        ),
        ("cpuCFSQuotaPeriod: 50ms", "CustomCPUCFSQuotaPeriod"),
        ("featureGates: {KubeletTracing: false}", "locked to true"),
        (
            "featureGates: {MemoryQos: true}",
            "did you mean `MemoryQoS`?",
        ),
        ("tracing: {endpoint: 'http://localhost:4317'}", "host:port"),
        ("podLogsDir: /var/log/pods/", "trailing slash"),
    ] {
        TestNode::new()
            .snippet(body)
            .refuses(words)
            .refuses("would not start");
    }
    for text in [
        "",
        "# only a comment\n",
        "- a list\n",
        &format!("---\n---\n{HEADER}"),
        &config("\t# a note"),
        &format!("{{{}}}", HEADER.replace('\n', ", ")),
    ] {
        TestNode::new()
            .change(vec![(SNIPPET, text.into())])
            .refuses("would not start");
    }
}

#[test]
fn what_the_kubelet_would_ignore_is_refused() {
    let node = TestNode::new();
    node.snippet("\nmaxPod: 200")
        .refuses("50-ours.conf:4:1")
        .refuses("did you mean `maxPods`?");
    node.snippet("featureGates: {MemoryQoS:true}")
        .refuses("a space after the colon");
    node.snippet("evictionHard: {memory.avail: null}")
        .refuses("did you mean `memory.available`?");
    node.snippet("MaxPods: 200").refuses("wrong case");
    node.snippet("max-pods: 200")
        .refuses("did you mean `maxPods`?");
    node.snippet("logging: {vmodule: [{filePattern: a, level: 1}]}")
        .refuses("logging.vmodule.0.level");
    node.snippet("maxPods: 200\n---\nmaxPods: 100")
        .refuses("after the first");
    node.change(vec![(
        "/etc/kubernetes/kubelet.conf.d/a/b.yaml",
        config(""),
    )])
    .refuses("name it b.conf");
}

#[test]
fn all_faults_are_reported_at_once_with_their_object() {
    let found = TestNode::new()
        .snippet("maxPods: -1\nport: x\nevictionSoft: {memory.available: 1Gi}")
        .found;
    assert_eq!(
        found
            .errors()
            .filter(|error| error.object.as_deref() == Some("ours"))
            .count(),
        3
    );
}

#[test]
fn platform_keys_are_refused_in_every_spelling_even_with_no_kubelet() {
    for body in [
        "cgroupDriver: cgroupfs",
        "clusterdomain: x",
        "<<: {clusterDomain: x}",
        "\"cluster\\x44omain\": x",
        "\u{17f}taticPodPath: /x",
        "clusterDNS: null",
    ] {
        TestNode::new()
            .snippet(body)
            .refuses("managed by the platform");
        TestNode {
            own: Vec::new(),
            ..TestNode::new()
        }
        .snippet(body)
        .refuses("managed by the platform");
    }
}

#[test]
fn settings_protect_more_keys_and_let_new_ones_through() {
    let keys = |keys: &[&str]| Vec::from_iter(keys.iter().map(ToString::to_string));
    let rules = Rules {
        protected_keys: keys(&["authentication.anonymous"]),
        extra_keys: keys(&[
            "brandNew",
            "featureGates.BrandNew",
            "maxPods",
            "clusterdomain",
        ]),
    };
    let node = TestNode {
        rules,
        ..TestNode::new()
    };
    node.snippet("brandNew: {a: 1}\nfeatureGates: {BrandNew: true}")
        .is_clean();
    node.snippet("featureGates: {BrandNew: 'yes'}")
        .refuses("true or false");
    node.snippet("maxPods: -1").refuses("at least 0");
    node.snippet("clusterdomain: x")
        .refuses("managed by the platform");
    node.snippet("authentication: {webhook: {cacheTTL: 1m}}")
        .is_clean();
    node.snippet("authentication: {Anonymous: {enabled: true}}")
        .refuses("`authentication.anonymous` is managed");
    node.snippet("authentication: null")
        .refuses("`authentication.anonymous` is managed");

    assert!(check_extra_key("brandNew").is_ok() && check_extra_key("\u{17f}TATICPODPATH").is_err());
    assert!(check_protected_key("evictionHard.memory.available").is_ok());
    assert!(
        check_protected_key("logging.formt")
            .unwrap_err()
            .contains("did you mean `format`?")
    );
}

#[test]
fn a_key_that_is_too_new_is_refused_where_the_version_is_known() {
    let body = "singleProcessOOMKill: true";
    TestNode::new()
        .version("1.31.4")
        .snippet(body)
        .refuses("came with 1.32");
    TestNode::new().version("1.32.0").snippet(body).is_clean();
    TestNode::new()
        .version("")
        .snippet("tlsCurvePreferences: [29]")
        .warns("came with 1.36");
    TestNode::new()
        .version("1.37")
        .snippet("memoryReservationPolicy: TieredReservation")
        .warns("unless the feature gate");
}

#[test]
fn before_merge_patches_a_null_or_a_zero_resets_nothing() {
    let node = TestNode::new().version("1.31.4");
    node.snippet("maxPods: 0")
        .refuses("would not mean its default");
    node.snippet("evictionHard: {imagefs.available: null}")
        .refuses("would ignore a null");
    node.snippet("resolvConf: /etc/hosts")
        .refuses("would ignore `resolvConf`");
    node.snippet("kubeAPIQPS: 0\npodsPerCore: 0\nshutdownGracePeriod: 0s")
        .is_clean();
    assert_eq!(
        node.has(SNIPPET, config("clusterDomain: null"))
            .shown()
            .config["clusterDomain"],
        "cluster.local"
    );
}

pub fn validated(files: Files, base: Option<&str>, version: &str) -> Verdict {
    let empty = Overlay::default();
    let mut found = Diagnostics::default();
    let base = base.map(config);
    let base = base.as_ref().map(|text| ("base.yaml", text.as_bytes()));
    validate(
        &with(&empty, &files),
        &managed(&files),
        base,
        version.parse().ok(),
        &Rules::default(),
        &mut found,
    );
    Verdict {
        found,
        review: Review::default(),
    }
}

#[test]
fn with_no_node_only_what_is_wrong_everywhere_is_an_error() {
    let check = |body, base, version| validated(vec![(SNIPPET, config(body))], base, version);
    check("maxPods: 200", None, "").is_clean();
    check("maxPods: -1", None, "").refuses("at least 0");
    check(
        "imageGCHighThresholdPercent: 70\nimageGCLowThresholdPercent: 70",
        None,
        "",
    )
    .refuses("must be below");
    check("imageGCHighThresholdPercent: 70", None, "")
        .warns("unless the node's base file mends it");
    check("imageGCHighThresholdPercent: 70", Some(""), "").refuses("must be below");
    check(
        "imageGCHighThresholdPercent: 70",
        Some("imageGCLowThresholdPercent: 60"),
        "",
    )
    .is_clean();
    check("failCgroupV1: true\nsingleProcessOOMKill: true", None, "")
        .warns("on 1.30, ")
        .warns("on 1.30 to 1.31, ");
    check("singleProcessOOMKill: true", None, "1.31").refuses("came with 1.32");
    check("featureGates: {AppArmor: true}", None, "").warns("not a feature gate of this release");
    check("", Some("featureGates: {AppArmor: true}"), "1.34").refuses("base.yaml:3:16");
}

#[test]
fn with_no_node_drop_ins_still_tell_the_folder_and_the_flags() {
    let drop_in = (
        DROP_IN,
        exec_start("/usr/bin/kubelet --config-dir /etc/own.d --cluster-dns=192.0.2.10"),
    );
    validated(vec![drop_in.clone()], None, "").warns("`clusterDNS` is managed");
    validated(
        vec![drop_in, ("/etc/own.d/a.conf", config("port: -1"))],
        None,
        "",
    )
    .refuses("`port`");
}

#[test]
fn the_defaults_pass_in_every_release() {
    for release in EXPECTED {
        let config = TestNode::new().kubelet().layers.merge(release);
        assert_eq!(values::check(&config.values, release), []);
        assert_eq!(startup::rules::check(&config, None), []);
    }
}

fn any_value() -> impl Strategy<Value = String> {
    const SCALARS: &str = "null true 0 -1 9223372036854775807 -9223372036854775808 1e30 0.5 '' static Static 1e999Gi \
        '-1e40' 100% NaN% 0-4294967295 -2562047h 2562047h é 0.0.0.0/99 [] {}";
    const KEYS: &str =
        "memory cpu memory.available limits numaNode idsPerPod priority key options AllBeta é";
    let word = |words: &'static str| {
        prop::sample::select(Vec::from_iter(words.split(' ').map(str::to_owned)))
    };
    word(SCALARS).prop_recursive(3, 6, 2, move |inner| {
        prop_oneof![
            inner.clone().prop_map(|item| format!("[{item}]")),
            (word(KEYS), inner).prop_map(|(key, value)| format!("{{{key}: {value}}}"))
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(3), cases: 100, ..Default::default() })]

    #[test]
    fn any_values_in_the_nodes_own_files_leave_an_unrelated_change_alone(
        values in prop::collection::vec(prop::option::of(any_value()), CONFIGURATION.fields().len()),
    ) {
        let line = |(field, value): (&schema::types::Field, Option<String>)| Some(format!("{}: {}\n", field.name, value?));
        let body = String::from_iter(CONFIGURATION.fields().iter().zip(values).filter_map(line));
        let mut node = TestNode::new().has(BASE, config(&body)).has("/etc/kubernetes/kubelet.conf.d/a.conf", config(&body));
        (node.facts.cpus, node.facts.memory_bytes) = (Some(2), Some(u64::MAX));
        prop_assert_eq!(node.snippet("providerID: x").found.summary(), "");
        prop_assert!(node.kubelet().shutdown_phases().is_sorted() && node.shown().rows().count() > 0);
    }
}
