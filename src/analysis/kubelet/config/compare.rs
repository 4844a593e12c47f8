//! How the settings differ between two renderings, where there is no node to ask.

use mcfgd_core::{
    base::{HostPath, Tree},
    yaml::Repeats,
};

use super::{
    changes::{SettingChange, changes},
    document::Document,
    merge::{Base, Layers},
};
use crate::kubelet::{
    discovery::version::{ASSUMED, Version},
    review::without_node::snippet_folders,
};

/// Each tree holds only a rendering's own files. `base` is the name and the contents of a base configuration; without
/// one, a key that no snippet sets has the kubelet's default.
pub fn compare(
    old: &dyn Tree,
    new: &dyn Tree,
    base: Option<(&str, &[u8])>,
    version: Option<Version>,
) -> Vec<SettingChange> {
    let release = version.map_or(ASSUMED, |version| version.release);
    let config = |files: &dyn Tree| {
        let mut layers = Layers::of_snippets(files, &Vec::from_iter(snippet_folders(files)));
        if let Some((name, bytes)) = base {
            let content = Ok(bytes.to_vec().into());
            let base = Document::new(name, HostPath::clean(name), content, Repeats::Anywhere);
            layers.base = Base::File(Box::new(base));
        }
        layers.merge(release)
    };
    changes(&config(old), &config(new))
}
