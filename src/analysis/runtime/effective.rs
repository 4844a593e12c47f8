//! What containerd's CRI plugin makes of its files: the release's defaults, the main file and the imports.

use std::collections::BTreeMap;

use mcfgd_core::{
    base::{HostPath, Tree},
    unit,
};
use serde_json::{Value, json};

use super::{
    files::{ConfigFile, ConfigFiles, main_file},
    setup::{Runtime, UNIT, physical},
};
use crate::{checks::containerd, kubelet::View};

/// The CRI plugin's section in versions 1 and 2 of the file, and the two sections that version 3 splits it into.
const OLD_SECTIONS: [&str; 2] = ["cri", "io.containerd.grpc.v1.cri"];
const NEW_SECTIONS: [&str; 2] = [
    "io.containerd.cri.v1.runtime",
    "io.containerd.cri.v1.images",
];
const RUNC: &str = "io.containerd.runc.v2";

/// containerd's major and minor version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u32, pub u32);

/// One of each kind that reads its files in another way.
const RELEASES: [Release; 5] = [
    Release(1, 6),
    Release(2, 0),
    Release(2, 1),
    Release(2, 2),
    Release(2, 3),
];

impl Release {
    /// From the output of `containerd --version`, whose third word is the version.
    pub fn parse(output: &str) -> Option<Self> {
        let version = output.split_whitespace().nth(2)?.trim_start_matches('v');
        let mut numbers = version.split('.').map(|number| number.parse().ok());
        Some(Self(numbers.next()??, numbers.next()??))
    }

    fn newest_format(self) -> i64 {
        match self {
            Self(..2, _) => 2,
            Self(2, ..3) => 3,
            _ => i64::MAX,
        }
    }
}

pub struct Effective {
    pub release: Release,
    pub files: ConfigFiles,
    cri: Value,
}

impl Effective {
    /// As the release `known` reads the files, or else as each release that could, oldest first. Empty if the kubelet
    /// has another runtime, if a supervisor generates the files, or if they cannot be read.
    pub fn all(view: View, known: Option<Release>) -> Vec<Self> {
        let Some(main) = main_file_of(view) else {
            return Vec::new();
        };
        let releases = known.as_ref().map_or(&RELEASES[..], std::slice::from_ref);
        let read = |release: &Release| Self::read(view.tree, &main, *release);
        releases.iter().filter_map(read).collect()
    }

    fn read(tree: &dyn Tree, main: &HostPath, release: Release) -> Option<Self> {
        let usual_import =
            (release >= Release(2, 2)).then(|| HostPath::clean("/etc/containerd/conf.d/*.toml"));
        let files = ConfigFiles::read(tree, main.clone(), usual_import)?;
        let version_of = |file: &ConfigFile| file.settings["version"].as_i64();
        let version = files.0.iter().rev().find_map(version_of).unwrap_or(1);
        if version > release.newest_format() {
            return None;
        }
        let mut cri = json!({});
        for file in &files.0 {
            let section = |name: &&str| file.settings["plugins"].get(name);
            if release < Release(2, 0) {
                let name = OLD_SECTIONS[usize::from(version >= 2)];
                cri = section(&name).cloned().unwrap_or(cri);
                continue;
            }
            // Until 2.3, the files are merged first, and only then brought up to date.
            let version = if release < Release(2, 3) {
                version
            } else {
                version_of(file).unwrap_or(1)
            };
            let old = OLD_SECTIONS.iter().filter(|_| version < 3);
            for section in old.chain(&NEW_SECTIONS).filter_map(section) {
                json_patch::merge(&mut cri, section);
            }
        }
        Some(Self {
            release,
            files,
            cri,
        })
    }

    pub fn reads(&self, tree: &dyn Tree, file: &HostPath) -> bool {
        self.files.paths().any(|path| physical(tree, path) == *file)
    }

    /// The earlier file whose CRI settings `file` discards, as an import does on containerd 1.
    pub fn discarded_by(&self, file: &HostPath) -> Option<&HostPath> {
        let has_section = |file: &&ConfigFile| {
            OLD_SECTIONS
                .iter()
                .any(|name| file.settings["plugins"].get(name).is_some())
        };
        let with_section = Vec::from_iter(self.files.0.iter().filter(has_section));
        let pair = with_section.windows(2).find(|pair| pair[1].path == *file)?;
        (self.release < Release(2, 0)).then_some(&pair[0].path)
    }

    /// The folders in which a pull looks for `REGISTRY/hosts.toml`.
    pub fn registry_folders(&self) -> Vec<HostPath> {
        let registry = &self.cri["registry"];
        let named = match registry["config_path"].as_str().unwrap_or_default() {
            "" if self.release >= Release(2, 2) && !has_keys(&registry["mirrors"]) => {
                "/etc/containerd/certs.d:/etc/docker/certs.d"
            }
            named => named,
        };
        // The transfer service takes the whole text for one folder's name.
        let is_list = !self.pulls_through_transfer_service();
        let folders = named.split(|mark| is_list && mark == ':');
        folders
            .filter(|folder| !folder.is_empty())
            .map(HostPath::clean)
            .collect()
    }

    /// It does from 2.1, unless a setting needs the older way.
    fn pulls_through_transfer_service(&self) -> bool {
        let cri = &self.cri;
        let is_set = |key: &str, value: bool| cri[key] == value || cri["containerd"][key] == value;
        let needs_older_way = is_set("use_local_image_pull", true)
            || is_set("discard_unpacked_layers", true)
            || is_set("image_pull_with_sync_fs", true)
            || is_set("disable_snapshot_annotations", false)
            || cri["max_concurrent_downloads"]
                .as_i64()
                .is_some_and(|most| most != 3)
            || ["mirrors", "configs", "auths"]
                .iter()
                .any(|key| has_keys(&cri["registry"][key]));
        self.release >= Release(2, 1) && !needs_older_way
    }

    pub fn default_handler(&self) -> String {
        let named = self.cri["containerd"]["default_runtime_name"].as_str();
        named.unwrap_or("runc").to_lowercase()
    }

    /// The cgroup driver of each handler that uses runc's shim. Other shims have no such setting here.
    pub fn cgroup_drivers(&self) -> BTreeMap<String, &'static str> {
        let mut handlers = json!({"runc": {"runtime_type": RUNC}});
        if let Some(given) = self.cri["containerd"].get("runtimes") {
            json_patch::merge(&mut handlers, given);
        }
        let driver = |handler: &Value| {
            if handler["options"]["systemdcgroup"] == true {
                "systemd"
            } else {
                "cgroupfs"
            }
        };
        let handlers = handlers.as_object().into_iter().flatten();
        handlers
            .filter(|(_, handler)| handler["runtime_type"] == RUNC)
            .map(|(name, handler)| (name.clone(), driver(handler)))
            .collect()
    }
}

fn has_keys(table: &Value) -> bool {
    table.as_object().is_some_and(|table| !table.is_empty())
}

/// The program that containerd's unit runs, to be asked for its version.
pub fn containerd_binary(tree: &dyn Tree) -> Option<HostPath> {
    let line = unit::load(tree, UNIT).ok()??.command_line(tree).ok()?;
    main_file(&line).and(HostPath::new(&line.program).ok())
}

fn main_file_of(view: View) -> Option<HostPath> {
    let Some(unit) = unit::load(view.tree, UNIT).ok()? else {
        // An image that is being built may get its unit later.
        let usual = HostPath::clean(containerd::CONFIG);
        let is_there = view.tree.target_kind(&usual).ok()?.is_some();
        return (is_there && !view.kubelet.is_supervised()).then_some(usual);
    };
    Runtime::of(view).filter(|runtime| !runtime.is_supervised)?;
    main_file(&unit.command_line(view.tree).ok()?)
}
