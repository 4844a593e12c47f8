//! What the owned paths hold now, and from that, what the node would be without mcfgd.

use std::collections::{BTreeMap, BTreeSet};

use mcfgd_core::{
    base::{Diagnostic, Digest, HostPath, Kind, Overlay, Tree},
    model::{Body, Entry, Rendering},
    stored::{Deployment, Form, Item, Owned, Shape},
};

use super::{
    disk::unreadable,
    ostree::{Ostree, is_merged},
};
use crate::plan::{Context, Mode};

/// One owned path as it is now.
pub struct Seen {
    pub item: Result<Option<Item>, Diagnostic>,
    pub original: Option<Item>,
    /// The platform has put another version here, so a difference is no drift.
    pub renewed: bool,
}

pub struct Survey<'a> {
    pub seen: BTreeMap<&'a HostPath, Seen>,
    /// The node with every original back.
    pub stock: Overlay<'a>,
    /// The folders that mcfgd made and that are still there.
    pub folders: BTreeSet<HostPath>,
    pub os: Option<Digest>,
    pub ostree: Option<Ostree<'a>>,
    /// Files that mcfgd had given up, and that a rollback of the OS has brought back.
    pub returned: Vec<(&'a HostPath, &'a Owned)>,
    /// For the next ledger.
    pub left_behind: Option<Deployment>,
}

pub fn survey<'a>(context: &Context<'a>, desired: &Rendering) -> Survey<'a> {
    let Context { disk, ledger, .. } = *context;
    let tree: &dyn Tree = disk;
    let release = |path| tree.read(&HostPath::clean(path)).ok().flatten();
    let os = release("/usr/lib/os-release")
        .or_else(|| release("/etc/os-release"))
        .map(|text| Digest::of(&text));

    let is_folder = |path: &&HostPath| tree.kind(path).is_ok_and(|kind| kind == Some(Kind::Folder));
    let folders = ledger.folders.iter().filter(is_folder).cloned().collect();
    let ostree = Ostree::of(context);
    let new_image = os
        .as_ref()
        .zip(ledger.os.as_ref())
        .is_some_and(|(now, before)| now != before);
    let mut survey = Survey {
        seen: BTreeMap::new(),
        stock: Overlay::on(tree),
        folders,
        ostree,
        returned: returned(context, os.as_ref()),
        left_behind: match ostree {
            Some(_) if new_image => left_behind(context),
            _ => ledger.left_behind.clone(),
        },
        os,
    };
    let owned = ledger.owned.iter().map(|(path, owned)| (path, &**owned));
    for (path, owned) in owned.chain(survey.returned.clone()) {
        let mut item = disk.item(path).map_err(unreadable(path));
        if let (Ok(Some(item)), Some(entry)) =
            (&mut item, desired.entries.get(&owned.claim.declared))
        {
            share_contents(item, entry);
        }
        let ostree = ostree.filter(|_| is_merged(path));
        let found = item.clone().and_then(|item| match ostree {
            Some(ostree) => original_on_ostree(ostree, path, owned, item, new_image),
            None if is_renewed(context, path, owned, item.as_ref(), new_image) => Ok((item, true)),
            None => Ok((owned.original.clone(), false)),
        });
        let (original, renewed) = found.unwrap_or_else(|fault| {
            item = Err(fault);
            (owned.original.clone(), false)
        });
        match &item {
            // A folder stays, because others may have put files in it.
            Ok(Some(Item {
                form: Form::Folder, ..
            })) => {
                if owned.placed.form == Shape::Folder && original.is_none() {
                    survey.folders.insert(path.clone());
                }
            }
            Ok(None) if owned.placed.form == Shape::Folder => {}
            Ok(_) => survey
                .stock
                .set(path.clone(), Item::planned(original.as_ref())),
            Err(_) => {}
        }
        survey.seen.insert(
            path,
            Seen {
                item,
                original,
                renewed,
            },
        );
    }
    survey
}

fn left_behind(context: &Context) -> Option<Deployment> {
    let mut owned = context.ledger.owned.clone();
    owned.retain(|path, owned| is_merged(path) && owned.placed.form != Shape::Folder);
    let os = context.ledger.os.clone();
    (!owned.is_empty()).then_some(Deployment { os, owned })
}

fn returned<'a>(context: &Context<'a>, os: Option<&Digest>) -> Vec<(&'a HostPath, &'a Owned)> {
    let Context { disk, ledger, .. } = *context;
    let is_running = |earlier: &&Deployment| earlier.os.as_ref() == os;
    let earlier = ledger.left_behind.iter().filter(is_running);
    let is_back = |(path, owned): &(&HostPath, &Owned)| {
        let is_ours = |item: Item| item.fingerprint().form == owned.placed.form;
        !ledger.owned.contains_key(*path)
            && disk.item(path).is_ok_and(|item| item.is_some_and(is_ours))
    };
    earlier
        .flat_map(|earlier| &earlier.owned)
        .map(|(path, owned)| (path, &**owned))
        .filter(is_back)
        .collect()
}

/// The original, and whether the platform caused any difference. What another deployment has in /etc may be an earlier
/// write of mcfgd's, so it never becomes the original.
fn original_on_ostree(
    ostree: Ostree,
    path: &HostPath,
    owned: &Owned,
    item: Option<Item>,
    new_image: bool,
) -> Result<(Option<Item>, bool), Diagnostic> {
    let original = ostree.original(path, owned)?;
    let is_other_deployment = new_image || original != owned.original;
    let form = item.as_ref().map(|item| item.fingerprint().form);
    let is_rewritten = form.as_ref() != Some(&owned.placed.form) && form != Some(Shape::Folder);
    Ok(
        if owned.claim.patched && is_rewritten && !is_other_deployment {
            (item, true)
        } else {
            (original, is_rewritten && is_other_deployment)
        },
    )
}

/// Most files are as they should be, and then one copy of their contents in memory is enough.
fn share_contents(item: &mut Item, entry: &Entry) {
    if let (
        Form::File(found),
        Body::File {
            contents: Some(wanted),
            ..
        },
    ) = (&mut item.form, &entry.body)
        && wanted.is_in_memory()
        && found == wanted
    {
        found.clone_from(wanted);
    }
}

/// Whether the platform wrote `item`, as with a new OS image. Any other difference is drift.
fn is_renewed(
    context: &Context,
    path: &HostPath,
    owned: &Owned,
    item: Option<&Item>,
    new_image: bool,
) -> bool {
    let at_boot = matches!(context.mode, Mode::Boot { .. });
    if !(owned.claim.patched || new_image || at_boot) {
        return false;
    }
    let form = item.map(|item| item.fingerprint().form);
    if form.as_ref() == Some(&owned.placed.form) || form == Some(Shape::Folder) {
        return false;
    }
    // Where /etc does not outlive a boot, the original is simply back.
    if owned.claim.patched || (at_boot && Item::alike(item, owned.original.as_ref())) {
        return true;
    }
    let came_with_the_boot =
        context.mode == Mode::Boot { was_whole: true } && owned.original.is_some();
    let entry = context.ledger.rendering.entry(&owned.claim.declared);
    (new_image || came_with_the_boot)
        && context.drifted.get(path) != form.as_ref()
        && item.is_some_and(|item| !is_edit_of_ours(item, entry, owned.original.as_ref()))
}

/// Whether `item` has most of the lines that mcfgd brought to the file, as a version from the OS would not.
fn is_edit_of_ours(item: &Item, entry: Option<&Entry>, original: Option<&Item>) -> bool {
    fn lines(bytes: &[u8]) -> BTreeSet<&[u8]> {
        bytes
            .split(|byte| *byte == b'\n')
            .map(<[u8]>::trim_ascii)
            .filter(|line| !line.is_empty())
            .collect()
    }
    let (Form::File(found), Some(Body::File { contents, append })) =
        (&item.form, entry.map(|entry| &entry.body))
    else {
        return false;
    };
    let mut ours = &lines(contents.as_deref().unwrap_or_default()) | &lines(append);
    if let Some(Form::File(original)) = original.map(|original| &original.form) {
        ours = &ours - &lines(original);
    }
    2 * ours.intersection(&lines(found)).count() > ours.len()
}
