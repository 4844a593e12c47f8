//! Entry points for the fuzzers. Each must return for any input, and asserts what must always hold.

mod fillings;
mod node_files;

use mcfgd_analysis::{checks, generate, kernel, kubelet, plan, settings::Settings};
use mcfgd_core::{
    base::{Diagnostics, HostPath, Overlay, Planned},
    manifest,
    model::{Origin, Schedule},
    render,
    stored::Form,
    unit, yaml,
};

pub use fillings::{secret, template};
pub use node_files::node_files;

const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/a.conf";

/// The YAML reader and writer, manifests, rendering, the node-less checks, and the settings.
pub fn manifest(bytes: &[u8]) {
    let mut found = Diagnostics::default();
    let objects = manifest::parse("fuzz", bytes, &mut found);
    let rendering = render::render(&objects, "worker", &mut found).rendering;
    if !found.has_errors() {
        // What `apply -f` stores must mean the same.
        let stored: Vec<_> = objects
            .iter()
            .filter_map(|object| object.to_yaml().ok())
            .collect();
        let again: Vec<_> = stored
            .iter()
            .flat_map(|text| manifest::parse("stored", text.as_bytes(), &mut found))
            .collect();
        assert_eq!(
            render::render(&again, "worker", &mut found).rendering.name,
            rendering.name
        );
        assert_eq!(found.summary(), "");
    }
    plan::validate(&rendering, &plan::Assumptions::default(), &mut found);
    Settings::parse("fuzz", bytes, &mut found);
}

pub fn data_url(bytes: &[u8]) {
    if let Ok(decoded) =
        manifest::decode_data_url(&format!("data:{}", String::from_utf8_lossy(bytes)))
    {
        assert!(decoded.len() <= 3 * bytes.len());
    }
}

/// A drop-in and an environment file, through to the command line.
pub fn unit_files(bytes: &[u8]) {
    let tree = with_drop_in(node(bytes), bytes);
    unit::check_drop_in(&HostPath::clean(DROP_IN), kubelet::UNIT, bytes);
    unit::check_merged(&tree, kubelet::UNIT);
    if let Ok(Some(unit)) = unit::load(&tree, kubelet::UNIT) {
        assert!(
            unit.command_line(&tree)
                .ok()
                .is_none_or(|line| line.argv.len() == line.sources.len())
        );
    }
}

/// The same files as the kubelet's: its flags, launchers and wrappers.
pub fn kubelet_flags(bytes: &[u8]) {
    let (before, managed) = (node(b""), [DROP_IN, "/env"].map(owned).into());
    let after = with_drop_in(node(bytes), bytes);
    let before = kubelet::View {
        tree: &before,
        kubelet: &kubelet::inspect(&before),
    };
    let after = kubelet::View {
        tree: &after,
        kubelet: &kubelet::inspect(&after),
    };
    let views = kubelet::Views {
        stock: before,
        before,
        after,
    };
    kubelet::review(
        &views,
        &managed,
        &Default::default(),
        &Default::default(),
        &mut Diagnostics::default(),
    );
}

/// A kubelet snippet: its quantities, durations and rules across fields.
pub fn snippet(bytes: &[u8]) {
    let header =
        b"apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n".as_slice();
    let (path, mut tree) = (
        format!("{}/a.conf", kubelet::SNIPPET_FOLDER),
        Overlay::default(),
    );
    tree.put(
        HostPath::clean(&path),
        Planned::File([header, bytes].concat().into()),
    );
    let (managed, base, version) = (
        [owned(&path)].into(),
        Some(("base", header)),
        "1.34".parse().ok(),
    );
    kubelet::validate(
        &tree,
        &managed,
        base,
        version,
        &Default::default(),
        &mut Diagnostics::default(),
    );
}

/// Another program's file, of the kind that the first byte picks.
pub fn other_files(bytes: &[u8]) {
    let Some((kind, bytes)) = bytes.split_first() else {
        return;
    };
    let path =
        HostPath::clean(checks::SAMPLE_PATHS[usize::from(*kind) % checks::SAMPLE_PATHS.len()]);
    let mut tree = Overlay::default();
    tree.put(path.clone(), Planned::File(bytes.to_vec().into()));
    for program in &checks::programs::PROGRAMS {
        (program.includes)(&path, &String::from_utf8_lossy(bytes));
    }
    let kubelet = kubelet::inspect(&tree);
    let checker = checks::Checker::new(&tree, &kubelet, jiff::Timestamp::UNIX_EPOCH);
    let findings = checker.on_running_node().check(&checks::Candidate {
        declared: &path,
        physical: &path,
        bytes,
        mode: 0o700,
        extent: checks::Extent::Whole,
        original: None,
    });
    let mut places = findings.iter().flat_map(|finding| &finding.places);
    assert!(places.all(|place| place.text.is_none()));
}

/// A line of `sshAuthorizedKeys`.
pub fn ssh_key(bytes: &[u8]) {
    let user =
        serde_json::json!({"name": "a", "sshAuthorizedKeys": [String::from_utf8_lossy(bytes)]});
    let object = serde_json::json!({
        "apiVersion": "machineconfiguration.alauda.io/v1alpha1",
        "kind": "MachineConfig",
        "metadata": {"name": "a"},
        "spec": {"config": {"ignition": {"version": "3.4.0"}, "passwd": {"users": [user]}}},
    });
    manifest(object.to_string().as_bytes());
}

/// The start, end, time zone and days of a maintenance window, one on each line.
pub fn window(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let mut lines = text.lines();
    let window = serde_json::json!({
        "start": lines.next(),
        "end": lines.next(),
        "timeZone": lines.next(),
        "days": Vec::from_iter(lines),
    });
    let settings = serde_json::json!({"maintenanceWindows": [window]}).to_string();
    let settings = Settings::parse("fuzz", settings.as_bytes(), &mut Diagnostics::default());
    let schedule = Schedule(&[&settings.maintenance_windows]);
    let now = jiff::Timestamp::UNIX_EPOCH;
    if let Some(next) = schedule.next_change(now) {
        assert!(next > now);
    }
    schedule.closed(now);
}

/// The arguments of RKE2 on the first line, and then its config.yaml.
pub fn supervisor(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (arguments, options) = text.split_once('\n').unwrap_or((&text, ""));
    let unit = format!("[Service]\nExecStart=/usr/bin/rke2 agent {arguments}\n");
    kubelet::inspect(&tree_of(&[
        ("/etc/systemd/system/rke2-agent.service", unit.as_bytes()),
        ("/etc/rancher/rke2/config.yaml", options.as_bytes()),
    ]));
}

/// The online CPUs, the memory, and a reservation that depends on them, one on each line.
pub fn node_size(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let mut lines = text.lines();
    let mut next = || lines.next().unwrap_or_default();
    let tree = tree_of(&[
        ("/sys/devices/system/cpu/online", next().as_bytes()),
        ("/proc/meminfo", format!("MemTotal: {}", next()).as_bytes()),
    ]);
    let share = next();
    let snippet = serde_json::json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "kubeReserved": {"cpu": share, "memory": share},
    });
    let path = HostPath::clean(kubelet::SNIPPET_FOLDER).join("a.conf");
    let size = || kubelet::NodeSize::of(&tree);
    if let Ok(resolved) = kubelet::for_size(&path, snippet.to_string().as_str().into(), size) {
        assert!(!kubelet::depends_on_size(&path, &resolved));
    }
}

/// A module's name on the first line, and then text that stands for each of the kernel's lists.
pub fn modules(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (name, list) = text.split_once('\n').unwrap_or((&text, ""));
    let paths = [
        "/etc/modprobe.d/a.conf",
        "/lib/modules/1/modules.dep",
        "/lib/modules/1/modules.alias",
        "/lib/modules/1/modules.builtin",
        "/lib/modules/1/modules.builtin.modinfo",
    ];
    let tree = tree_of(&paths.map(|path| (path, list.as_bytes())));
    kernel::ModuleIndex::new(&tree, "1").look_up(name);
}

/// A server's URL on the first line, and then `NO_PROXY`.
pub fn no_proxy(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (server, list) = text.split_once('\n').unwrap_or((&text, ""));
    if let Ok(server) = server.parse() {
        mcfgd_api::is_exempt(&server, list);
    }
}

/// A sysctl's value in its file on the first line, and then what the kernel reads back.
pub fn sysctl_value(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (value, live) = text.split_once('\n').unwrap_or((&text, ""));
    kernel::is_met(value, live);
    assert!(kernel::is_met(live, live));
}

/// The arguments of `kubelet set`, one on each line.
pub fn kubelet_set(bytes: &[u8]) {
    let arguments = Vec::from_iter(String::from_utf8_lossy(bytes).lines().map(str::to_owned));
    let request = generate::SetRequest {
        arguments: &arguments,
        role: "worker",
        distribution: &kubelet::KUBEADM,
        unit: kubelet::UNIT,
        drain: false,
        encoding: generate::Encoding::Inline,
    };
    let tree = node(b"");
    let view = kubelet::View {
        tree: &tree,
        kubelet: &kubelet::inspect(&tree),
    };
    let found = &mut Diagnostics::default();
    let yaml = generate::set(
        &request,
        view,
        &Default::default(),
        &Default::default(),
        found,
    );
    if !found.has_errors() {
        manifest::parse("printed", yaml.as_bytes(), found);
        assert_eq!(found.summary(), "");
    }
}

/// Another tool's objects. What `convert` prints for them must be read with no error.
pub fn convert(bytes: &[u8]) {
    let documents = yaml::parse("fuzz", bytes).unwrap_or_default();
    let sources = Vec::from_iter(documents.into_iter().flat_map(generate::convert::sources));
    let converter = generate::convert::Converter::new(&sources, Some("worker"), &kubelet::KUBEADM);
    for source in sources {
        let found = &mut Diagnostics::default();
        let objects = converter.convert(source, found);
        if found.has_errors() {
            continue;
        }
        for text in objects.iter().filter_map(|object| object.to_yaml().ok()) {
            manifest::parse("printed", text.as_bytes(), found);
        }
        assert_eq!(found.summary(), "");
    }
}

/// A path on the first line, and then text that stands for SELinux's rules and its aliases.
pub fn file_contexts(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (path, rules) = text.split_once('\n').unwrap_or((&text, ""));
    let tree = tree_of(&[
        ("/etc/selinux/config", b"SELINUXTYPE=a"),
        (
            "/etc/selinux/a/contexts/files/file_contexts",
            rules.as_bytes(),
        ),
        (
            "/etc/selinux/a/contexts/files/file_contexts.subs",
            rules.as_bytes(),
        ),
    ]);
    let labels = mcfgd_host::Labels::load(&tree).unwrap();
    labels.lookup(&HostPath::clean(path), &Form::Folder);
}

fn tree_of(files: &[(&str, &[u8])]) -> Overlay<'static> {
    let mut tree = Overlay::default();
    for (path, bytes) in files {
        tree.put(HostPath::clean(path), Planned::File(bytes.to_vec().into()));
    }
    tree
}

fn node(variables: &[u8]) -> Overlay<'static> {
    let unit = "[Service]\nEnvironmentFile=/env\nExecStart=/usr/bin/kubelet --config-dir=/snippets $A ${B}\n";
    tree_of(&[
        ("/usr/lib/systemd/system/kubelet.service", unit.as_bytes()),
        ("/env", variables),
    ])
}

fn with_drop_in<'a>(mut tree: Overlay<'a>, text: &[u8]) -> Overlay<'a> {
    tree.put(
        HostPath::clean(DROP_IN),
        Planned::File(text.to_vec().into()),
    );
    tree
}

fn owned(path: &str) -> (HostPath, Origin) {
    (HostPath::clean(path), "fuzz".to_owned().into())
}
