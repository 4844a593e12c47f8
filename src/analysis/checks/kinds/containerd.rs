//! containerd's `config.toml`, and the files that it imports.
//!
//! Most faults in the CRI plugin's section leave containerd running, with no CRI for the kubelet.

use std::collections::BTreeSet;

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath, Tree},
    unit,
    yaml::{Element, Key},
};
use toml::de::{DeTable, DeValue};

use super::{
    containerd_keys::{CRI_PLUGINS, SCHEMA},
    format::Format,
};
use crate::checks::{
    file::File,
    parse::{self, is_true, items, lookup, pairs, text},
};

pub const FORMAT: Format = Format::document(applies, check);

pub const CONFIG: &str = "/etc/containerd/config.toml";
/// Distributions import these, and containerd itself imports the first from release 2.2.
pub const USUAL_IMPORTS: [&str; 2] = ["/etc/containerd/conf.d", "/etc/containerd/config.d"];
const NEWEST_VERSION: i128 = 4;
pub const MOST_IMPORTS: usize = 1000;
const CRI_OF_VERSION_2: &str = "io.containerd.grpc.v1.cri";

fn applies(file: &File) -> bool {
    file.is(CONFIG)
        || file.node.containerd_imports.contains(file.path)
        || (USUAL_IMPORTS.contains(&file.folder()) && file.name_ends_with(&[".toml"]))
}

/// The files that the configuration in `tree` imports, directly or through each other.
pub fn imports(tree: &dyn Tree) -> BTreeSet<HostPath> {
    let mut imported = BTreeSet::new();
    let mut pending = vec![HostPath::clean(CONFIG)];
    while let Some(path) = pending.pop() {
        for pattern in import_patterns(tree, &path).unwrap_or_default() {
            for import in unit::expand_glob(tree, &pattern).unwrap_or_default() {
                if imported.len() < MOST_IMPORTS && imported.insert(import.clone()) {
                    pending.push(import);
                }
            }
        }
    }
    imported
}

/// `None` for a file that cannot be read. If it is a managed one, its own check says why.
pub fn import_patterns(tree: &dyn Tree, path: &HostPath) -> Option<Vec<HostPath>> {
    let bytes = tree.read(path).ok()??;
    let text = String::from_utf8_lossy(&bytes);
    let table = DeTable::parse(&text).ok()?;
    let DeValue::Array(patterns) = table.get_ref().get("imports")?.get_ref() else {
        return None;
    };
    let patterns = patterns
        .iter()
        .filter_map(|pattern| pattern.get_ref().as_str());
    Some(patterns.map(|pattern| path.beside(pattern)).collect())
}

fn check(file: &File, found: &mut Diagnostics) {
    let Some(config) = parse::toml(file, found) else {
        return;
    };
    if file.has_byte_order_mark() {
        found.push(file.byte_order_mark_error("containerd 2").into_warning());
    }
    SCHEMA.check(file, &config, found);
    let version = version(&config, found);
    check_plugin_lists(file, &config, version, found);
    for (name, section) in pairs(lookup(&config, &["plugins"])) {
        check_section_name(file, name, section, version, found);
        if is_cri(&name.name) {
            check_registry(section, version, found);
            check_runtimes(file, &config, section, found);
        }
    }
}

fn is_cri(plugin: &str) -> bool {
    CRI_PLUGINS.split(' ').any(|name| name == plugin)
}

/// A file that names no version has version 1.
fn version(config: &Element, found: &mut Diagnostics) -> i128 {
    let node = lookup(config, &["version"]);
    let version = node.and_then(Element::as_int).unwrap_or(1);
    if version > NEWEST_VERSION {
        found.push(
            Diagnostic::warning(format!("containerd 2.3 and earlier know no `version` above {NEWEST_VERSION}"))
                .at(node.map(|node| &node.place))
                .help("this is the version of the file's format: containerd 1 reads 2, and containerd 2 also reads 3"),
        );
    }
    version
}

fn check_plugin_lists(file: &File, config: &Element, version: i128, found: &mut Diagnostics) {
    let kubelet = file.node.kubelet;
    for list in ["disabled_plugins", "required_plugins"] {
        for item in items(lookup(config, &[list])) {
            let Some(plugin) = item.as_str() else {
                continue;
            };
            let disables_cri = list == "disabled_plugins" && is_cri(plugin);
            let fault = if disables_cri && kubelet.exists() && !kubelet.has_other_runtime() {
                Diagnostic::error("the CRI plugin is disabled, so the kubelet could start no pod")
                    .help("take it out of `disabled_plugins`")
            } else if version >= 2 && !plugin.contains('.') {
                Diagnostic::error(format!(
                    "containerd would not start: `{list}` has a short name"
                ))
                .help("give the plugin's full name, such as io.containerd.snapshotter.v1.zfs")
            } else if disables_cri && !kubelet.exists() {
                Diagnostic::warning("the CRI plugin is disabled, which a node refuses if its kubelet uses this containerd")
                    .help("take it out of `disabled_plugins`, unless the nodes have another runtime")
            } else {
                continue;
            };
            found.push(fault.at(&item.place));
        }
    }
}

/// Each version of the file has its own names for the plugins' sections.
fn check_section_name(
    file: &File,
    name: &Key,
    section: &Element,
    version: i128,
    found: &mut Diagnostics,
) {
    let is_full_name = name.name.split('.').count() >= 4;
    let has_moved_keys = ["containerd", "cni", "registry", "sandbox_image"]
        .iter()
        .any(|key| section.get(key).is_some());
    let finding = if name.name == "io" {
        Diagnostic::error("containerd cannot use this section: the plugin's name has no quotes")
            .help(format!("write it as in [plugins.\"{CRI_OF_VERSION_2}\"]"))
    } else if version >= 2 && !is_full_name {
        Diagnostic::error(format!(
            "containerd cannot use this section: version {version} of the file needs the plugin's full name"
        ))
        .help(format!("write it as in [plugins.\"{CRI_OF_VERSION_2}\"]"))
    } else if version < 2 && is_full_name && file.is(CONFIG) {
        Diagnostic::warning(
            "containerd 1 ignores this section, because the file does not have `version = 2`",
        )
        .help("write `version = 2` above the first section")
    } else if version >= 3 && name.name == CRI_OF_VERSION_2 && has_moved_keys {
        Diagnostic::warning(format!(
            "version {version} of the file ignores runtimes, CNI, registries and images in this section"
        ))
        .help("move them to io.containerd.cri.v1.runtime and io.containerd.cri.v1.images, as `containerd config migrate` does")
    } else {
        return;
    };
    found.push(finding.at(&name.place));
}

fn check_registry(cri: &Element, version: i128, found: &mut Diagnostics) {
    if text(cri, &["registry", "config_path"]).is_none() {
        return;
    }
    let conflict = |key: &str| {
        Diagnostic::error(format!(
            "the CRI plugin would not load: `{key}` cannot stand beside `config_path`"
        ))
        .help("move these settings to a hosts.toml in the `config_path` folder")
    };
    if let Some((mirror, _)) = pairs(lookup(cri, &["registry", "mirrors"])).first() {
        found.push(conflict("mirrors").at(&mirror.place));
    }
    // Version 3 of the file has no `tls` any more.
    if version < 3 {
        for (_, registry) in pairs(lookup(cri, &["registry", "configs"])) {
            if let Some(tls) = lookup(registry, &["tls"]) {
                found.push(conflict("tls").at(&tls.place));
            }
        }
    }
}

fn check_runtimes(file: &File, config: &Element, cri: &Element, found: &mut Diagnostics) {
    let default = text(cri, &["containerd", "default_runtime_name"]).unwrap_or("runc");
    let runtime = lookup(cri, &["containerd", "runtimes", default]);
    if runtime.is_none() && default != "runc" && !is_named_in_other_file(file, default) {
        let name = lookup(cri, &["containerd", "default_runtime_name"]);
        let fault = Diagnostic::error(format!(
            "the CRI plugin would not load: the default runtime {} is not defined",
            file.quote(default)
        ))
        .at(name.map(|name| &name.place))
        .help("add a section for it below `containerd.runtimes`, or correct the name");
        // With imports, a file that only the node has may define it.
        let stands_alone = file.is(CONFIG) && items(lookup(config, &["imports"])).is_empty();
        found.push(if stands_alone {
            fault
        } else {
            fault.into_warning()
        });
    }
    let runtime_type = runtime.and_then(|runtime| text(runtime, &["runtime_type"]));
    let old_switch = lookup(cri, &["systemd_cgroup"]);
    if is_true(old_switch) && runtime_type != Some("io.containerd.runtime.v1.linux") {
        found.push(
            Diagnostic::error("`systemd_cgroup` keeps the CRI plugin of containerd 1 from loading, and containerd 2 ignores it")
                .at(old_switch.map(|node| &node.place))
                .help("set `SystemdCgroup = true` in the runtime's `options` instead"),
        );
    }
}

/// Whether another file of the configuration has a section for this runtime.
fn is_named_in_other_file(file: &File, runtime: &str) -> bool {
    let tree = file.node.tree;
    let mut others = file.node.containerd_imports.clone();
    others.insert(HostPath::clean(CONFIG));
    for folder in USUAL_IMPORTS {
        others.extend(
            unit::expand_glob(tree, &HostPath::clean(folder).join("*.toml")).unwrap_or_default(),
        );
    }
    others.remove(file.path);
    others
        .iter()
        .filter_map(|path| tree.read(path).ok()?)
        .any(|bytes| {
            let unquoted = String::from_utf8_lossy(&bytes).replace(['"', '\''], "");
            unquoted.contains(&format!("runtimes.{runtime}"))
        })
}
