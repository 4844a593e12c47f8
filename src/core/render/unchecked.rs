//! Confines each object's `uncheckedPaths` to that object's own files.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    base::{Diagnostic, Diagnostics, HostPath},
    manifest::{Object, Spec},
    model::{AUTHORIZED_KEYS, Rendering},
};

/// The paths whose checks are lifted. A listed folder that holds other objects' files gives way to the object's own
/// files in it. What a rendering `in_use` has unchecked stays so until it changes, so that its name stays too.
pub fn confine(
    configs: &[&Object],
    rendering: &Rendering,
    in_use: &[Rendering],
    found: &mut Diagnostics,
) -> BTreeSet<HostPath> {
    let mut confined = BTreeSet::new();
    for object in configs {
        let Spec::Config(config) = &object.spec else {
            continue;
        };
        for unchecked in &config.unchecked_paths {
            let path = &unchecked.path;
            let mut files = files_at(path, rendering, &object.name);
            // Only the node knows where a user's keys go.
            let may_hold_keys =
                !config.ssh_keys.is_empty() && path.as_str().ends_with(AUTHORIZED_KEYS);
            if !may_hold_keys && !files.values().any(|is_own| *is_own) {
                let warning = Diagnostic::warning(format!(
                    "{path} is in `spec.uncheckedPaths`, but this object has no file there"
                ));
                let remedy = "correct the path, or list it in the last object that names the file";
                found.push(
                    warning
                        .at(&unchecked.place)
                        .object(&object.name)
                        .help(remedy),
                );
            }
            let count = files.len();
            files.retain(|file, is_own| *is_own || was_unchecked(file, rendering, in_use));
            let was_listed = |earlier: &Rendering| earlier.unchecked_paths.contains(path);
            let has_use = count > 0 || may_hold_keys || in_use.iter().any(was_listed);
            if files.len() == count && has_use {
                confined.insert(path.clone());
            } else {
                confined.extend(files.into_keys().cloned());
            }
        }
    }
    confined
}

/// The files at or below `path`, each with whether `object` answers for it.
fn files_at<'a>(
    path: &HostPath,
    rendering: &'a Rendering,
    object: &str,
) -> BTreeMap<&'a HostPath, bool> {
    let mut files = BTreeMap::new();
    for (file, origin) in rendering.origins() {
        if file.is_within(path.as_str()) {
            *files.entry(file).or_default() |= origin.object == object;
        }
    }
    // A folder in the result would stand for all that is in it.
    let folders = BTreeSet::from_iter(files.keys().flat_map(|file| file.ancestors()));
    files.retain(|file, _| !folders.contains(file.as_str()));
    files
}

fn was_unchecked(file: &HostPath, rendering: &Rendering, in_use: &[Rendering]) -> bool {
    let body = |rendering: &'_ Rendering| Some(rendering.entries.get(file)?.body.clone());
    in_use.iter().any(|earlier| {
        earlier.is_unchecked(file)
            && body(earlier) == body(rendering)
            && earlier.edits_of(file) == rendering.edits_of(file)
    })
}
