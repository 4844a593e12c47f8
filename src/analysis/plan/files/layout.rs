//! Places a rendering's entries on the node as it would be without mcfgd. That gives each its physical path and its
//! exact contents, mode and owner.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
};

use mcfgd_core::{
    base::{Content, Diagnostic, Diagnostics, HostPath, Kind, Overlay, Planned, Tree},
    model::{Account, Body, Entry, Origin},
    stored::{Claim, Form, Item},
};

use super::{
    accounts::{self, Database},
    disk::unreadable,
    survey::Survey,
};
use crate::{
    kubelet::{self, NodeSize},
    plan::{
        Context, Owner,
        refusals::paths::{Admitted, PathRules},
    },
};

pub const FILE_MODE: u32 = 0o644;
pub const FOLDER_MODE: u32 = 0o755;
const LINK_MODE: u32 = 0o777;

/// What one physical path should hold, and why.
pub struct Wanted {
    pub claim: Claim,
    pub origin: Origin,
    pub overrides: Vec<String>,
    pub item: Item,
    pub original: Option<Item>,
    pub drop_in: Option<String>,
}

pub struct Layout<'a> {
    /// By physical path.
    pub wanted: BTreeMap<HostPath, Box<Wanted>>,
    /// The node as it will be.
    pub after: Overlay<'a>,
    /// Folders that have to be made on the way.
    pub new_folders: BTreeSet<HostPath>,
}

/// What placing needs besides the entry.
pub struct Site<'a> {
    pub context: &'a Context<'a>,
    pub survey: &'a Survey<'a>,
    pub rules: &'a PathRules,
}

impl Site<'_> {
    /// What removal will restore at a physical path.
    pub fn original(&self, physical: &HostPath) -> Result<Option<Item>, Diagnostic> {
        match self.survey.seen.get(physical) {
            Some(seen) => seen.item.clone().map(|_| seen.original.clone()),
            None if self.survey.folders.contains(physical) => Ok(None),
            None => self
                .context
                .disk
                .item(physical)
                .map_err(unreadable(physical)),
        }
    }
}

impl<'a> Layout<'a> {
    pub fn on(stock: Overlay<'a>) -> Self {
        Self {
            wanted: BTreeMap::new(),
            after: stock,
            new_folders: BTreeSet::new(),
        }
    }

    pub fn tree(&self) -> &dyn Tree {
        &self.after
    }

    pub(crate) fn wants_below(&self, folder: &HostPath) -> bool {
        let prefix = format!("{folder}/");
        let mut later = self
            .wanted
            .range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        later
            .next()
            .is_some_and(|(path, _)| path.as_str().starts_with(&prefix))
    }

    pub fn add(&mut self, physical: HostPath, wanted: Wanted) -> Result<(), Diagnostic> {
        self.ensure_folder(&physical.parent())?;
        self.new_folders.remove(&physical);
        self.after
            .set(physical.clone(), Item::planned(Some(&wanted.item)));
        self.wanted.insert(physical, Box::new(wanted));
        Ok(())
    }

    pub(crate) fn ensure_folder(&mut self, folder: &HostPath) -> Result<(), Diagnostic> {
        match self.after.kind(folder).map_err(unreadable(folder))? {
            Some(Kind::Folder) => Ok(()),
            None if !folder.is_root() => {
                self.ensure_folder(&folder.parent())?;
                self.after.set(folder.clone(), Planned::Folder);
                self.new_folders.insert(folder.clone());
                Ok(())
            }
            _ => Err(Diagnostic::error(format!(
                "{folder} is needed as a directory, but something else is there"
            ))
            .help("use another path, or make it a directory on the node")),
        }
    }

    pub fn place(
        &mut self,
        site: &Site,
        declared: &HostPath,
        entry: &Entry,
        found: &mut Diagnostics,
    ) -> Result<(), Diagnostic> {
        let Admitted {
            physical,
            kind,
            drop_in,
        } = site.rules.admit(self.tree(), declared, &entry.body)?;
        if let Some(other) = self.wanted.get(&physical) {
            let same = format!(
                "{declared} and {} of {} are both {physical}",
                other.claim.declared, other.claim.object
            );
            return Err(Diagnostic::error(same)
                .at(&other.origin.place)
                .help("spell the path one way"));
        }
        if !self.is_vacant(site, &physical)? {
            self.check_occupant(declared, &physical, &kind)?;
        }

        let original = site.original(&physical)?;
        if let (Owner::User { uid, .. }, Some(original)) = (site.context.owner, &original)
            && original.uid != uid
        {
            let theirs = format!(
                "{declared} belongs to user {}, so you could not put it back",
                original.uid
            );
            return Err(Diagnostic::error(theirs).help("run as root"));
        }
        let extends = matches!(entry.body, Body::Folder | Body::File { contents: None, .. });
        if !entry.overwrite
            && !extends
            && original.is_some()
            && !site.survey.seen.contains_key(&physical)
        {
            return Err(Diagnostic::error(format!(
                "{declared} exists, and its entry says `overwrite: false`"
            ))
            .help(
                "set `overwrite: true`; the node's own file is kept, and comes back on removal",
            ));
        }
        let base = if extends { original.as_ref() } else { None };
        let item = self.item(site.context.owner, declared, entry, base, found)?;
        let Entry {
            origin,
            unit,
            overrides,
            ..
        } = entry.clone();
        let claim = Claim {
            declared: declared.clone(),
            object: origin.object.clone(),
            unit,
            patched: false,
            ssh_user: None,
        };
        self.add(
            physical,
            Wanted {
                claim,
                origin,
                overrides,
                item,
                original,
                drop_in,
            },
        )
    }

    /// Whether mcfgd made a folder at `path` that has nothing left to hold, so that a file may take its place.
    fn is_vacant(&self, site: &Site, path: &HostPath) -> Result<bool, Diagnostic> {
        if !site.survey.folders.contains(path) || self.wanted.contains_key(path) {
            return Ok(false);
        }
        for name in self.after.names(path).map_err(unreadable(path))? {
            if !self.is_vacant(site, &path.join(&name))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn check_occupant(
        &self,
        declared: &HostPath,
        physical: &HostPath,
        kind: &Kind,
    ) -> Result<(), Diagnostic> {
        let leads_to_folder = || {
            self.tree()
                .target_kind(physical)
                .is_ok_and(|kind| kind == Some(Kind::Folder))
        };
        let (occupant, remedy) = match (
            kind,
            self.after.kind(physical).map_err(unreadable(physical))?,
        ) {
            (_, Some(Kind::Special)) => ("a device, socket or pipe", "use another path"),
            (Kind::Folder, Some(Kind::File)) => ("a file", "use another path"),
            (Kind::Folder, Some(Kind::Link(_))) => {
                ("a symbolic link", "name the directory that it leads to")
            }
            (Kind::File | Kind::Link(_), Some(Kind::Folder)) => {
                ("a directory", "name a file inside it")
            }
            (Kind::File, Some(Kind::Link(_))) if leads_to_folder() => {
                ("a link to a directory", "name a file inside it")
            }
            _ => return Ok(()),
        };
        Err(Diagnostic::error(format!(
            "{declared} is refused: the node has {occupant} there"
        ))
        .help(remedy))
    }

    /// `base` is the node's own item, where the entry only adds to it.
    fn item(
        &self,
        owner: Owner,
        path: &HostPath,
        entry: &Entry,
        base: Option<&Item>,
        found: &mut Diagnostics,
    ) -> Result<Item, Diagnostic> {
        if entry.is_unfilled() {
            let fault = Diagnostic::error(format!("the contents of {path} are not on this node"));
            return Err(fault.help("they were erased; apply the manifests again"));
        }
        let mode = entry.mode.or(base.map(|base| base.mode));
        let (form, mode) = match &entry.body {
            Body::Folder => (Form::Folder, mode.unwrap_or(FOLDER_MODE)),
            Body::Link { target } => (Form::Link(target.clone()), LINK_MODE),
            Body::File { contents, append } => {
                let start = match (contents, base.map(|base| &base.form)) {
                    (Some(start), _) | (None, Some(Form::File(start))) => start.clone(),
                    (None, None) => Content::default(),
                    (None, Some(_)) => {
                        return Err(Diagnostic::error(format!(
                            "{path} is a symbolic link, and its entry has no `contents`"
                        ))
                        .help("give the whole contents, or name the file that the link leads to"));
                    }
                };
                let whole = if append.is_empty() {
                    start
                } else {
                    [&*start, &**append].concat().into()
                };
                let whole = kubelet::for_size(path, whole, || NodeSize::of(self.tree()))?;
                (Form::File(whole), mode.unwrap_or(FILE_MODE))
            }
        };
        let id = |database, account: &Option<Account>, inherited: Option<u32>| match account {
            Some(account) => accounts::id(self.tree(), database, account),
            None => Ok(inherited.unwrap_or(0)),
        };
        let uid = id(Database::Users, &entry.user, base.map(|base| base.uid))?;
        let gid = id(Database::Groups, &entry.group, base.map(|base| base.gid))?;
        let ids = if owner == Owner::Root {
            (uid, gid)
        } else {
            owner.ids()
        };
        if ids != (uid, gid) && (uid, gid) != (0, 0) {
            let warning =
                Diagnostic::warning(format!("{path} will belong to you, not to {uid}:{gid}"));
            found.push(
                entry
                    .origin
                    .blame(warning.help("run as root to set owners")),
            );
        }
        // Without root, mcfgd could not check or remove a path that its owner may not read or enter.
        let usable = match (owner, &form) {
            (Owner::Root, _) => mode,
            (_, Form::Folder) => mode | 0o700,
            _ => mode | 0o400,
        };
        if usable != mode {
            let warning = Diagnostic::warning(format!(
                "{path} will have mode {usable:04o}, not {mode:04o}"
            ));
            found.push(
                entry
                    .origin
                    .blame(warning.help("run as root to take access from the owner")),
            );
        }
        Ok(Item {
            xattrs: base.map(|base| base.xattrs.clone()).unwrap_or_default(),
            ..Item::new(form, usable, ids)
        })
    }
}
