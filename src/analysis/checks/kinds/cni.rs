//! CNI network configurations. The runtime takes the first by name, and starts no pod if that one is broken.

use mcfgd_core::{
    base::{Diagnostic, Diagnostics},
    yaml::Element,
};

use super::format::Format;
use crate::checks::{
    file::File,
    parse::{self, items, lookup, text},
    schema::{
        Case, Schema, TEXTS,
        Type::{self, *},
    },
};

pub const FORMAT: Format = Format::document(applies, check);

const FOLDERS: [&str; 2] = ["/etc/cni/net.d", "/etc/kubernetes/cni/net.d"];
const SUFFIXES: [&str; 3] = [".conf", ".conflist", ".json"];
const VERSIONS: [&str; 7] = [
    "0.1.0", "0.2.0", "0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0",
];

const PLUGIN: Type = Open(&[
    ("cniVersion name type", Text),
    ("cniVersions", TEXTS),
    ("capabilities", MapOf(&Boolean)),
    ("ipam", Open(&[("type", Text)])),
    (
        "plugins",
        List(&Open(&[("type", Text), ("capabilities", MapOf(&Boolean))])),
    ),
]);

const SCHEMA: Schema = Schema {
    reader: "the container runtime",
    case: Case::Ignored,
    root: PLUGIN,
};

/// The folder also holds plugins' other files, such as kubeconfigs and templates.
fn applies(file: &File) -> bool {
    FOLDERS.contains(&file.folder())
        && (file.name_ends_with(&SUFFIXES)
            || (file.text().contains("cniVersion")
                && !file.name_ends_with(&[".template", ".tmpl", ".tpl"])))
}

fn check(file: &File, found: &mut Diagnostics) {
    if !file.name_ends_with(&SUFFIXES) {
        let warning =
            Diagnostic::warning("the container runtime skips this file, because of its name");
        found.push(
            warning
                .at(&file.whole())
                .help("end the name in .conflist, or in .conf for one plugin"),
        );
        return;
    }
    let Some(network) = parse::json(file, found) else {
        return;
    };
    SCHEMA.check(file, &network, found);
    if network.as_map().is_none() {
        return;
    }
    if file.name_ends_with(&[".conflist"]) {
        check_list(file, &network, found);
    } else if lookup(&network, &["type"]).is_none_or(Element::is_blank) {
        let remedy =
            "name the plugin in `type`; a file with a list of `plugins` must end in .conflist";
        found.push(missing(&network, "`type`").help(remedy));
    }
    if let Some(version) = lookup(&network, &["cniVersion"])
        && version
            .as_str()
            .is_some_and(|version| !VERSIONS.contains(&version))
    {
        found.push(
            Diagnostic::warning(
                "mcfgd knows no such `cniVersion`, and a plugin refuses one that it does not know",
            )
            .at(&version.place)
            .help(format!("the known ones are {}", VERSIONS.join(", "))),
        );
    }
}

fn check_list(file: &File, network: &Element, found: &mut Diagnostics) {
    // A file with one plugin needs no name: containerd loads it, and CRI-O names it after the file.
    if lookup(network, &["name"]).is_none_or(Element::is_blank) {
        found.push(missing(network, "`name`").help("give the network a name"));
    }
    let plugins = lookup(network, &["plugins"]);
    // From CNI 1.1, the plugins may stand in a folder that has the network's name.
    let has_folder = text(network, &["name"])
        .is_some_and(|name| matches!(file.node.tree.list(&file.path.beside(name)), Ok(Some(_))));
    if plugins.map_or(!has_folder, Element::is_blank) {
        let remedy = "list at least one; a file with one plugin and no list must end in .conf";
        found.push(missing(network, "`plugins`").help(remedy));
    }
    for plugin in items(plugins) {
        if lookup(plugin, &["type"]).is_none_or(Element::is_blank) {
            found.push(
                missing(plugin, "`type` for this plugin")
                    .help("name the plugin's program in `type`"),
            );
        }
    }
}

fn missing(node: &Element, what: &str) -> Diagnostic {
    Diagnostic::error(format!(
        "the container runtime cannot use the file: it has no {what}"
    ))
    .at(&node.place)
}
