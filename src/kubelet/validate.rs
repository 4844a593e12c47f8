//! Judges snippets where there is no node to ask.

use std::collections::BTreeSet;

use super::{
    Rules, SNIPPET_FOLDER, UNIT, Version,
    config::{Base, Config, Layers, Source},
    document::Document,
    fault::excused,
    flags::{self, Flag},
    inspect::VARIABLE_FILES,
    judge::{Judge, Managed},
    version::{ASSUMED, KNOWN, Release},
};
use crate::{
    base::{Diagnostic, Diagnostics, HostPath, Place, Tree},
    yaml::Repeats,
};

/// `files` holds only the rendering's own files. `base` is the name and the contents of a base configuration.
pub fn validate(
    files: &dyn Tree,
    managed: &Managed,
    base: Option<(&str, &[u8])>,
    version: Option<Version>,
    rules: &Rules,
    found: &mut Diagnostics,
) {
    let judge = Judge {
        tree: files,
        managed,
        rules,
    };
    let mut folders = BTreeSet::from([HostPath::clean(SNIPPET_FOLDER)]);
    for flag in flags_in_drop_ins(files) {
        let setting = flags::with_fields()
            .into_iter()
            .find(|(_, field)| field.flag == flag.name);
        if flag.name == "config-dir" && flag.value.starts_with('/') {
            folders.insert(HostPath::clean(&flag.value));
        } else if let Some(key) = setting.and_then(|(key, _)| rules.protects(&key)) {
            let warning = Diagnostic::warning(format!(
                "`{key}` is managed by the platform, so a node refuses --{} unless it has that value already",
                flag.name
            ));
            found.push(
                judge.blame(
                    &flag.file,
                    warning
                        .at(&Place::whole(flag.file.as_str()))
                        .help("remove the flag"),
                ),
            );
        }
    }
    let mut layers = Layers::of_snippets(files, &Vec::from_iter(folders.iter().cloned()));
    let snippets = layers
        .snippets()
        .iter()
        .map(|snippet| &snippet.physical)
        .collect();
    folders
        .iter()
        .for_each(|folder| found.extend(judge.strays(folder, &snippets)));
    if let Some((name, bytes)) = base {
        let base = Document::new(
            name,
            HostPath::clean(name),
            Ok(bytes.to_vec().into()),
            Repeats::Anywhere,
        );
        found.extend(base.fatal.clone());
        layers.base = Base::File(Box::new(base));
    } else if layers.snippets().is_empty() {
        return;
    }
    // A link may lead to a file that only the node has.
    if let Some(snippets) = &mut layers.snippets {
        snippets.retain(|snippet| managed.contains_key(&snippet.physical));
    }

    let on = |release| {
        let config = layers.merge(release);
        let mut all = Vec::from_iter(
            layers
                .snippets()
                .iter()
                .flat_map(|snippet| judge.snippet(snippet, release)),
        );
        all.extend(judge.hidden(&layers, &config));
        if base.is_some() {
            let faults = judge.merged(&layers, &config, None);
            all.extend(
                faults
                    .iter()
                    .map(|fault| judge.locate(&layers, &fault.keys, fault.diagnostic())),
            );
        } else {
            all.extend(without_base(&judge, &layers, &config));
        }
        all
    };
    found.extend(version.map_or_else(|| on_every_release(on), |version| on(version.release)));
}

/// The flags written out in the kubelet's drop-ins and usual environment files. There is no unit to expand them in,
/// so it may find one that a later line discards.
fn flags_in_drop_ins(tree: &dyn Tree) -> Vec<Flag> {
    let folder = HostPath::clean("/etc/systemd/system").join(&format!("{UNIT}.d"));
    let drop_ins = tree
        .list(&folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|name| folder.join(&name));
    let mut flags = Vec::new();
    for file in drop_ins.chain(VARIABLE_FILES.map(HostPath::clean)) {
        let Ok(Some(content)) = tree.read(&file) else {
            continue;
        };
        flags.extend(flags::in_texts([(
            flags::logical_lines(&content).as_str(),
            &file,
        )]));
    }
    flags
}

/// The faults across keys where the base file is not known. Those that another base file would mend are warnings.
pub fn without_base(judge: &Judge, layers: &Layers, config: &Config) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for fault in judge.merged(layers, config, None) {
        let diagnostic = judge.locate(layers, &fault.keys, fault.diagnostic());
        let is_open = fault
            .keys
            .iter()
            .any(|key| matches!(layers.source(key), Source::Default));
        if diagnostic.object.is_some() {
            let is_excused = is_open && diagnostic.is_error();
            found.push(if is_excused {
                excused(diagnostic, "unless the node's base file mends it")
            } else {
                diagnostic
            });
        }
    }
    found
}

/// What `on` finds in every known release, and as warnings what it finds in only some. Errors stay errors if
/// between them they leave no release.
fn on_every_release(on: impl Fn(Release) -> Vec<Diagnostic>) -> Vec<Diagnostic> {
    let mut all: Vec<(Diagnostic, Vec<Release>)> = Vec::new();
    for release in KNOWN {
        for diagnostic in on(release) {
            match all.iter_mut().find(|(seen, _)| *seen == diagnostic) {
                Some((_, releases)) => releases.push(release),
                None => all.push((diagnostic, vec![release])),
            }
        }
    }
    let has_error = |places: &[Place]| {
        all.iter()
            .any(|(other, _)| other.is_error() && other.places == places)
    };
    let partial = all
        .iter()
        .filter(|(diagnostic, releases)| diagnostic.is_error() && releases.len() < KNOWN.count());
    let fails_everywhere =
        BTreeSet::from_iter(partial.flat_map(|(_, releases)| releases)).len() == KNOWN.count();
    let mut found = Vec::new();
    for (diagnostic, releases) in &all {
        let reason = match releases.as_slice() {
            _ if releases.len() == KNOWN.count() => None,
            // Of two findings on one key, the one that is sure of some release says more.
            _ if !diagnostic.is_error() && has_error(&diagnostic.places) => continue,
            [first, .., last] if (last - first) as usize == releases.len() - 1 => {
                Some(format!("1.{first} to 1.{last}"))
            }
            _ => Some(
                releases
                    .iter()
                    .map(|release| format!("1.{release}"))
                    .collect::<Vec<_>>()
                    .join(", "),
            ),
        };
        found.push(match reason {
            Some(releases) => {
                let warning = excused(diagnostic.clone(), &format!("on {releases}"));
                if fails_everywhere {
                    Diagnostic {
                        severity: diagnostic.severity,
                        ..warning
                    }
                } else {
                    warning
                }
            }
            None => diagnostic.clone(),
        });
    }
    found
}

/// For a node whose version is unknown: what `on` finds in the assumed release, where an error is a warning if
/// the newest release finds nothing at its place.
pub fn unless_newer(on: impl Fn(Release) -> Vec<Diagnostic>) -> Vec<Diagnostic> {
    let found = on(ASSUMED);
    let newest = if found.is_empty() {
        Vec::new()
    } else {
        on(*KNOWN.end())
    };
    let weigh = |diagnostic: Diagnostic| match diagnostic.is_error()
        && !newest.iter().any(|other| other.places == diagnostic.places)
    {
        true => excused(diagnostic, &format!("on 1.{ASSUMED}")),
        false => diagnostic,
    };
    found.into_iter().map(weigh).collect()
}
