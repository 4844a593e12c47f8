//! Which paths are units, or would make, enable or hide one.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use super::{
    files::is_conf_name,
    index::SYSTEM_FOLDERS,
    name::{Name, is_type},
};
use crate::base::{HostPath, Kind, Tree};

pub const DEPENDENCY_FOLDERS: [&str; 3] = [".wants", ".requires", ".upholds"];

/// Below each of these, systemd has the folders of [`SYSTEMD_FOLDERS`].
const PREFIXES: [&str; 5] = ["/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"];
const SYSTEMD_FOLDERS: [(&str, SearchFolder); 7] = [
    ("user", SearchFolder::Units),
    ("system-generators", SearchFolder::Closed("a generator")),
    ("user-generators", SearchFolder::Closed("a generator")),
    (
        "system-environment-generators",
        SearchFolder::Closed("an environment generator"),
    ),
    (
        "user-environment-generators",
        SearchFolder::Closed("an environment generator"),
    ),
    (
        "system-preset",
        SearchFolder::Closed("a preset, which enables units"),
    ),
    (
        "user-preset",
        SearchFolder::Closed("a preset, which enables units"),
    ),
];
const SHARED_USER_FOLDERS: [&str; 3] = [
    "/etc/xdg/systemd/user",
    "/usr/local/share/systemd/user",
    "/usr/share/systemd/user",
];
/// Searched in every home folder, wherever that is.
const HOME_FOLDERS: [(&str, SearchFolder); 4] = [
    (".config/systemd/user", SearchFolder::Units),
    (".config/systemd/user.control", SearchFolder::Units),
    (".local/share/systemd/user", SearchFolder::Units),
    (".config/containers/systemd", QUADLET),
];
const QUADLET: SearchFolder =
    SearchFolder::Closed("a Quadlet file, from which a unit is generated");
const QUADLET_FOLDERS: [&str; 3] = [
    "/etc/containers/systemd",
    "/run/containers/systemd",
    "/usr/share/containers/systemd",
];
const INIT_SCRIPT: SearchFolder =
    SearchFolder::Closed("an init script, from which a unit is generated");
const INIT_FOLDERS: [&str; 8] = [
    "init.d", "rc0.d", "rc1.d", "rc2.d", "rc3.d", "rc4.d", "rc5.d", "rc6.d",
];
const GENERATED: SearchFolder =
    SearchFolder::Closed("a file that only systemd and its generators write");
const REDIRECT: PathRole =
    PathRole::Forbidden("a replacement for a folder that systemd searches for units");

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathRole {
    /// `unit` is the folder's name without `.d`: a unit, a template, a prefix such as `a-.service`, or a type.
    DropIn {
        unit: String,
    },
    /// What the path would be, worded to complete "it is ...".
    Forbidden(&'static str),
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SearchFolder {
    /// A folder of units, where drop-ins may go.
    Units,
    /// A folder where nothing may go.
    Closed(&'static str),
}

/// The folders in which systemd looks for units and for what makes them.
pub struct SearchPaths {
    /// Each as spelt and with its links resolved.
    folders: BTreeMap<HostPath, SearchFolder>,
    /// Where links among the units lead, with the name of each link inside its folder of units.
    linked: BTreeMap<HostPath, String>,
    /// Every folder above a searched folder, a link or the target of a link.
    above: BTreeSet<String>,
    /// The links that systemd follows on its way to a searched folder or a unit.
    links: BTreeSet<HostPath>,
}

/// Goes by the spelling alone, so use it only for a path that [`SearchPaths::classify`] has allowed.
pub fn looks_like_drop_in(path: &HostPath) -> bool {
    path.as_str().contains("/systemd/") && path.parent().name().ends_with(".d")
}

impl SearchPaths {
    /// A folder that cannot be examined is still known by its spelling.
    pub fn resolve(tree: &dyn Tree) -> Self {
        let mut paths = Self {
            folders: BTreeMap::new(),
            linked: BTreeMap::new(),
            above: BTreeSet::new(),
            links: BTreeSet::new(),
        };
        let mut unit_folders = BTreeSet::new();
        for (folder, search_folder) in spelt_folders() {
            if let Ok(physical) =
                tree.follow(&folder, &mut |link| paths.links.extend([link.clone()]))
            {
                if matches!(search_folder, SearchFolder::Units | GENERATED) {
                    unit_folders.insert(physical.clone());
                }
                paths.folders.insert(physical, search_folder);
            }
            paths.folders.insert(folder, search_folder);
        }
        for (link, name) in unit_folders
            .iter()
            .flat_map(|folder| links_in(tree, folder))
            .flatten()
        {
            let mut passed = Vec::new();
            let target = tree.follow(&link, &mut |other| passed.push(other.clone()));
            let Some(target) = target.ok().filter(|target| target.as_str() != "/dev/null") else {
                continue;
            };
            // A drop-in that is a link may be replaced like any other.
            paths.links.extend(
                passed
                    .into_iter()
                    .filter(|other| *other != link || name.ends_with(".d")),
            );
            if paths.folder_of(&target).is_none() {
                paths.linked.insert(target, name);
            }
        }
        let all = paths
            .folders
            .keys()
            .chain(paths.linked.keys())
            .chain(&paths.links);
        paths.above = all
            .flat_map(HostPath::ancestors)
            .map(str::to_owned)
            .collect();
        paths
    }

    /// The physical files outside the search paths that unit links lead to, as after `systemctl link`.
    pub fn linked_unit_files(&self) -> impl Iterator<Item = &HostPath> {
        self.linked
            .iter()
            .filter(|(_, name)| Name::parse(name).is_ok())
            .map(|(target, _)| target)
    }

    /// What it would mean to systemd if `path` became a `kind`.
    pub fn classify(&self, path: &HostPath, kind: &Kind) -> PathRole {
        let is_folder = *kind == Kind::Folder;
        let inside = self.folder_of(path).or_else(|| personal_folder_of(path));
        let role = match inside {
            Some((_, "")) if !is_folder => REDIRECT,
            Some((_, "")) => PathRole::Other,
            Some((SearchFolder::Closed(what), _)) => PathRole::Forbidden(what),
            Some((SearchFolder::Units, name)) => classify_among_units(name, kind),
            None => match nearest(&self.linked, path) {
                Some((name, "")) => classify_among_units(name, kind),
                Some((name, rest)) => classify_among_units(&format!("{name}/{rest}"), kind),
                None => PathRole::Other,
            },
        };
        let redirects = self.links.contains(path)
            || (!is_folder
                && (self.above.contains(path.as_str()) || is_above_personal_folder(path)));
        if redirects && !matches!(role, PathRole::Forbidden(_)) {
            REDIRECT
        } else {
            role
        }
    }

    fn folder_of<'a>(&self, path: &'a HostPath) -> Option<(SearchFolder, &'a str)> {
        nearest(&self.folders, path).map(|(search_folder, rest)| (*search_folder, rest))
    }
}

/// The entry for `path` or the nearest folder above it, and the rest of the path.
fn nearest<'m, 'p, T>(
    map: &'m BTreeMap<HostPath, T>,
    path: &'p HostPath,
) -> Option<(&'m T, &'p str)> {
    [path.as_str()]
        .into_iter()
        .chain(path.ancestors())
        .find_map(|folder| Some((map.get(folder)?, path.below(folder)?)))
}

fn spelt_folders() -> Vec<(HostPath, SearchFolder)> {
    let mut folders = Vec::new();
    let mut add =
        |folder: &str, search_folder| folders.push((HostPath::clean(folder), search_folder));
    for folder in SYSTEM_FOLDERS.into_iter().chain(SHARED_USER_FOLDERS) {
        let generated = folder.contains("/generator") || folder.ends_with("/transient");
        add(
            folder,
            if generated {
                GENERATED
            } else {
                SearchFolder::Units
            },
        );
    }
    for (name, search_folder) in SYSTEMD_FOLDERS {
        for prefix in PREFIXES {
            add(&format!("{prefix}/systemd/{name}"), search_folder);
        }
    }
    for folder in QUADLET_FOLDERS {
        add(folder, QUADLET);
    }
    for name in INIT_FOLDERS {
        add(&format!("/etc/{name}"), INIT_SCRIPT);
    }
    folders
}

/// The links that systemd follows in a physical folder of units, each with its name below that folder.
fn links_in(tree: &dyn Tree, folder: &HostPath) -> io::Result<Vec<(HostPath, String)>> {
    let is_link = |path: &HostPath| matches!(tree.kind(path), Ok(Some(Kind::Link(_))));
    let mut links = Vec::new();
    for name in tree.list(folder)?.into_iter().flatten() {
        let path = folder.join(&name);
        if name.ends_with(".d")
            && let Ok(physical) = tree.resolve(&path)
        {
            let files = tree
                .list(&physical)
                .into_iter()
                .flatten()
                .flatten()
                .filter(|file| is_conf_name(file));
            links.extend(
                files
                    .map(|file| (physical.join(&file), format!("{name}/{file}")))
                    .filter(|(path, _)| is_link(path)),
            );
        }
        if is_link(&path) && classify_among_units(&name, &Kind::File) != PathRole::Other {
            links.push((path, name));
        }
    }
    Ok(links)
}

/// The folders of one user's manager: in a home folder, or in /run/user/UID.
fn personal_folder_of(path: &HostPath) -> Option<(SearchFolder, &str)> {
    let mut upwards = [path.as_str()].into_iter().chain(path.ancestors());
    upwards.find_map(|folder| {
        let runtime = folder
            .strip_prefix("/run/user/")
            .and_then(|rest| rest.split_once('/'))
            .is_some_and(|(_, rest)| rest == "systemd");
        let home = HOME_FOLDERS
            .iter()
            .find(|(name, _)| ends_in(folder, name))
            .map(|(_, search_folder)| *search_folder);
        Some((home.or(runtime.then_some(GENERATED))?, path.below(folder)?))
    })
}

fn is_above_personal_folder(path: &HostPath) -> bool {
    let mut above = HOME_FOLDERS
        .iter()
        .flat_map(|(name, _)| name.match_indices('/').filter_map(|(at, _)| name.get(..at)));
    path.below("/run/user")
        .is_some_and(|rest| !rest.contains('/'))
        || above.any(|name| ends_in(path.as_str(), name))
}

fn ends_in(path: &str, names: &str) -> bool {
    path.strip_suffix(names)
        .is_some_and(|rest| rest.ends_with('/'))
}

/// `name` is relative to a folder of units.
fn classify_among_units(name: &str, kind: &Kind) -> PathRole {
    let (first, rest) = name.split_once('/').unwrap_or((name, ""));
    if first
        .rsplit_once('.')
        .is_some_and(|(_, suffix)| is_type(suffix))
    {
        return PathRole::Forbidden(if let Kind::Link(_) = kind {
            "an alias or mask of a unit"
        } else {
            "a unit file"
        });
    }
    if DEPENDENCY_FOLDERS
        .iter()
        .any(|suffix| first.ends_with(suffix))
    {
        return PathRole::Forbidden("a .wants, .requires or .upholds link, which enables a unit");
    }
    let Some(unit) = first.strip_suffix(".d") else {
        return PathRole::Other;
    };
    PathRole::Forbidden(match (rest, kind) {
        _ if !is_type(unit) && Name::parse(unit).is_err() => {
            "ignored by systemd: a drop-in folder needs a unit's full name, as in kubelet.service.d"
        }
        ("", Kind::Folder) => return PathRole::Other,
        ("", _) => "a replacement for a unit's drop-in folder",
        _ if *kind == Kind::Folder || rest.contains('/') => {
            "ignored by systemd, which reads no folder inside a drop-in folder"
        }
        _ if !is_conf_name(rest) => {
            "ignored by systemd: a drop-in's name must end in .conf and not start with a dot"
        }
        _ => {
            return PathRole::DropIn {
                unit: unit.to_owned(),
            };
        }
    })
}
