//! k3s and RKE2 copy the kubelet's `config` and `config-dir` into their snippet folder, and never remove a copy. Where
//! the manifests give the option or its file, mcfgd makes the copy itself. It is then checked as any snippet is, and
//! goes with a rollback or a removal.

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath, Kind, Tree},
    stored::{Claim, Form, Item},
};

use super::{
    disk::unreadable,
    layout::{Layout, Site, Wanted},
};
use crate::kubelet::{Copied, Kubelet};

/// Returns whether it added anything to `layout`.
pub fn place(site: &Site, layout: &mut Layout, kubelet: &Kubelet, found: &mut Diagnostics) -> bool {
    let count = layout.wanted.len();
    for copied in &kubelet.copies {
        found.extend(place_one(site, layout, copied).err());
    }
    layout.wanted.len() > count
}

fn place_one(site: &Site, layout: &mut Layout, copied: &Copied) -> Result<(), Diagnostic> {
    for (source, copy) in files(layout.tree(), copied)? {
        let tree = layout.tree();
        let managed = |path: &HostPath| layout.wanted.get(&tree.resolve(path).ok()?);
        let Some(cause) = managed(&source).or_else(|| managed(&copied.named_in)) else {
            continue;
        };
        let Some(bytes) = tree.read(&source).map_err(unreadable(&source))? else {
            let missing = format!(
                "the kubelet would not start: `kubelet-arg` names {source}, which is missing"
            );
            let fault = Diagnostic::error(missing).help("add that file to the manifests");
            return Err(cause.origin.blame(fault));
        };
        let physical = tree.locate(&copy).map_err(unreadable(&copy))?;
        let wanted = Wanted {
            // The copy takes the policy of the file that causes it.
            claim: Claim {
                patched: false,
                ..cause.claim.clone()
            },
            origin: cause.origin.clone(),
            overrides: Vec::new(),
            item: Item::new(Form::File(bytes), 0o600, site.context.owner.ids()),
            original: site.original(&physical)?,
            drop_in: None,
        };
        layout.add(physical, wanted)?;
    }
    Ok(())
}

/// Each file that the kubelet will read, with the path of its copy.
fn files(tree: &dyn Tree, copied: &Copied) -> Result<Vec<(HostPath, HostPath)>, Diagnostic> {
    let top = &copied.source;
    let mut files = Vec::new();
    let mut pending = vec![(top.clone(), copied.copy.clone())];
    while let Some((source, copy)) = pending.pop() {
        let physical = if source == *top {
            tree.resolve(top)
        } else {
            tree.locate(&source)
        };
        let kind = physical
            .and_then(|path| tree.kind(&path))
            .map_err(unreadable(&source))?;
        if kind == Some(Kind::Folder) {
            let names = tree.list(&source).map_err(unreadable(&source))?;
            pending.extend(
                names
                    .iter()
                    .flatten()
                    .map(|name| (source.join(name), copy.join(name))),
            );
        } else if source == *top || (kind == Some(Kind::File) && source.name().ends_with(".conf")) {
            files.push((source, copy));
        }
    }
    Ok(files)
}
