//! Reads mcfgd's objects from a repository, which also holds kustomizations, patches and other programs' objects.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use clap::Args;
use mcfgd_core::{
    base::{Diagnostic, Diagnostics, text},
    manifest::{self, Object, ObjectKind},
    yaml::{self, Element, Value},
};

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Args, Clone, Copy)]
pub struct Search {
    /// Also read the folders inside each folder
    #[arg(short = 'R', long)]
    pub recursive: bool,
}

/// There may be no object at all. [`require_objects`] makes that an error.
pub fn read(paths: &[PathBuf], search: Search, found: &mut Diagnostics) -> Vec<Object> {
    let mut listing = Listing {
        search,
        files: Vec::new(),
        patches: BTreeSet::new(),
    };
    for path in paths {
        if path.is_dir() {
            listing.add_folder(path, found);
        } else {
            listing.files.push(path.clone());
        }
    }
    let is_patch = |file: &PathBuf| {
        file.canonicalize()
            .is_ok_and(|file| listing.patches.contains(&file))
    };
    listing
        .files
        .retain(|file| paths.contains(file) || !is_patch(file));
    let mut objects = Vec::new();
    for (name, content) in mcfgd_host::read_arguments(&listing.files, found) {
        for document in found
            .record(yaml::parse(&name, &content))
            .unwrap_or_default()
        {
            for ours in ours_in(document) {
                objects.extend(manifest::read(ours, found));
            }
        }
    }
    objects
}

pub fn require_objects(objects: &[Object], paths: &[PathBuf], found: &mut Diagnostics) {
    if objects.is_empty() && !found.has_errors() {
        let paths = text::list(paths.iter().map(|path| path.display()));
        let remedy = "give a MachineConfig, a MachineConfiguration or a pool; for Butane or Ignition, run `mcfgd convert`";
        found.push(Diagnostic::error(format!("there is no object in {paths}")).help(remedy));
    }
}

struct Listing {
    search: Search,
    files: Vec<PathBuf>,
    /// The files that kustomizations name as patches. They look like objects, but are only parts of them.
    patches: BTreeSet<PathBuf>,
}

impl Listing {
    fn add_folder(&mut self, folder: &Path, found: &mut Diagnostics) {
        let entries = match sorted_entries(folder) {
            Ok(entries) => entries,
            Err(cause) => {
                let error = Diagnostic::error(format!("cannot read {}: {cause}", folder.display()));
                return found.push(error.help("check the path and its permissions"));
            }
        };
        for path in entries {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let not_read = |remedy| {
                Diagnostic::warning(format!("{} is not read", path.display())).help(remedy)
            };
            // A Helm chart's templates are not YAML until Helm has filled them in.
            let is_template = name == "templates" && folder.join("Chart.yaml").exists();
            if name.starts_with(['.', '#']) || is_template {
                continue;
            }
            if KUSTOMIZATIONS.contains(&&*name) {
                self.add_patches(&path, found);
            } else if !path.is_dir() {
                if is_manifest(&name) {
                    self.files.push(path.clone());
                } else if is_manifest(name.to_lowercase().trim_end_matches(".txt")) {
                    found.push(not_read("end its name in .yaml, .yml or .json"));
                }
            } else if !self.search.recursive {
                found.push(not_read("add -R to read the folders inside a folder"));
            } else if path.is_symlink() {
                found.push(not_read(
                    "links to folders are not followed; name it as an argument",
                ));
            } else {
                self.add_folder(&path, found);
            }
        }
    }

    fn add_patches(&mut self, kustomization: &Path, found: &mut Diagnostics) {
        let Some((name, content)) =
            mcfgd_host::read_arguments(&[kustomization.to_owned()], found).pop()
        else {
            return;
        };
        for document in found
            .record(yaml::parse(&name, &content))
            .unwrap_or_default()
        {
            let document = document.to_json();
            let lists = ["patches", "patchesStrategicMerge"].map(|key| document[key].as_array());
            for patch in lists.into_iter().flatten().flatten() {
                if let Some(file) = patch.get("path").unwrap_or(patch).as_str() {
                    // A patch may also be written in place, and then names no file.
                    self.patches
                        .extend(kustomization.with_file_name(file).canonicalize());
                }
            }
        }
    }
}

fn sorted_entries(folder: &Path) -> io::Result<BTreeSet<PathBuf>> {
    fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect()
}

fn is_manifest(name: &str) -> bool {
    [".yaml", ".yml", ".json"]
        .iter()
        .any(|suffix| name.ends_with(suffix))
}

/// The document or its items, without other programs' objects. Either the kind or the group makes an object ours, so
/// that a slip in the other is reported.
fn ours_in(document: Element) -> Vec<Element> {
    let text = |key| {
        document
            .get(key)
            .and_then(Element::as_str)
            .unwrap_or_default()
    };
    if let ("List", Some(Value::List(items))) = (
        text("kind"),
        document.get("items").map(|items| &items.value),
    ) {
        return items.iter().cloned().flat_map(ours_in).collect();
    }
    let has_our_kind = ObjectKind::ALL
        .iter()
        .any(|kind| kind.as_str() == text("kind"));
    if has_our_kind || text("apiVersion").starts_with("machineconfiguration.") {
        vec![document]
    } else {
        Vec::new()
    }
}
