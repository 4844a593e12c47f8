//! What the owned paths hold now, and from that, what the node would be without mcfgd.

use std::collections::{BTreeMap, BTreeSet};

use mcfgd_core::{
    base::{Diagnostic, Digest, HostPath, Kind, Overlay, Tree},
    model::{Body, Entry, Rendering},
    stored::{Form, Item, Owned, Shape},
};

use super::disk::unreadable;
use crate::plan::{Context, Mode};

/// One owned path as it is now.
pub struct Seen {
    pub item: Result<Option<Item>, Diagnostic>,
    pub original: Option<Item>,
    /// The platform has put its own version here, which is the original from now on.
    pub renewed: bool,
}

pub struct Survey<'a> {
    pub seen: BTreeMap<&'a HostPath, Seen>,
    /// The node with every original back.
    pub stock: Overlay<'a>,
    /// The folders that mcfgd made and that are still there.
    pub folders: BTreeSet<HostPath>,
    pub os: Option<Digest>,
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
    let mut survey = Survey {
        seen: BTreeMap::new(),
        stock: Overlay::on(tree),
        folders,
        os,
    };
    for (path, owned) in &ledger.owned {
        let mut item = disk.item(path).map_err(unreadable(path));
        if let (Ok(Some(item)), Some(entry)) =
            (&mut item, desired.entries.get(&owned.claim.declared))
        {
            share_contents(item, entry);
        }
        let renewed = item
            .as_ref()
            .is_ok_and(|item| is_renewed(context, path, owned, item.as_ref(), survey.os.as_ref()));
        let original = match &item {
            Ok(item) if renewed => item.clone(),
            _ => owned.original.clone(),
        };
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
    os: Option<&Digest>,
) -> bool {
    let new_image = os
        .zip(context.ledger.os.as_ref())
        .is_some_and(|(now, before)| now != before);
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
    let entry = context.ledger.rendering.entries.get(&owned.claim.declared);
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
