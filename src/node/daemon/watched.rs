//! Which paths the daemon watches, and the wait for them to change.

use std::io;

use mcfgd_analysis::settings::{MANIFESTS, Source};
use mcfgd_core::{
    base::{Diagnostics, HostPath, Kind, Tree},
    stored::Ledger,
};
use mcfgd_engine::{Fault, store::Store};
use mcfgd_host::{Interest, Lookups, Root, Snapshot, Watcher};
use tokio::time::{Instant, sleep_until};

use super::triggers::Triggers;
use crate::live::LocalNode;

/// Deeper snippet folders are left to the slow resync.
const DEEPEST: usize = 4;

pub struct Watched {
    watcher: Watcher,
    pub triggers: Triggers,
}

impl Watched {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            watcher: Watcher::new()?,
            triggers: Triggers::default(),
        })
    }

    /// Sets the watches for the node as it is now. Returns whether anything is watched that was not before.
    pub fn renew(&mut self, node: &LocalNode) -> Result<bool, Fault> {
        let (root, disk) = (&node.root, Snapshot::new(&node.root));
        let store = Store::open(root)?;
        let lookups = lookups(&disk, &store.load()?.1, &store.lock_file(), node);
        Ok(self.watcher.set(root, lookups).unwrap_or_else(|error| {
            tracing::warn!(
                "some changes will be noticed late, as a folder cannot be watched: {error}"
            );
            false
        }))
    }

    /// Returns whether anything has happened since the last call.
    pub fn collect(&mut self, root: &Root) -> io::Result<bool> {
        let notices = self.watcher.notices(root)?;
        let any = !notices.is_empty();
        notices
            .into_iter()
            .for_each(|notice| self.triggers.note(notice, Instant::now()));
        Ok(any)
    }

    /// Waits until a reconcile is due. Returns whether the watches were renewed after the last event.
    pub async fn until_due(
        &mut self,
        node: &LocalNode,
        at_the_latest: Instant,
    ) -> io::Result<bool> {
        let (mut is_first, mut renewed) = (true, false);
        loop {
            if self.collect(&node.root)? {
                // The quiet period is spare time. A fault shows again when the reconcile renews them.
                renewed = std::mem::take(&mut is_first) && self.renew(node).is_ok();
            }
            let due = self
                .triggers
                .due()
                .map_or(at_the_latest, |due| due.min(at_the_latest));
            tokio::select! {
                () = sleep_until(due) => return Ok(renewed),
                ready = self.watcher.ready() => ready?,
            }
        }
    }
}

/// Looks up, in a tree that remembers, everything whose change calls for a reconcile.
fn lookups<'a>(
    disk: &'a dyn Tree,
    ledger: &Ledger,
    lock: &HostPath,
    node: &LocalNode,
) -> Lookups<'a> {
    let lookups = Lookups::on(disk);
    let rendering = &ledger.rendering;
    let edits_pods =
        !rendering.static_pod_patches.is_empty() || rendering.policies.restart_static_pods();
    let kubelet = (!ledger.owned.is_empty() || edits_pods).then(|| node.kubelet_in(disk));
    let static_pods = kubelet
        .iter()
        .filter(|_| edits_pods)
        .flat_map(|k| k.static_pod_path());
    for path in kubelet
        .iter()
        .flat_map(|kubelet| kubelet.inputs())
        .cloned()
        .chain(static_pods)
    {
        visit(&lookups, &path, DEEPEST);
    }
    for path in ledger
        .rendering
        .entries
        .keys()
        .chain(ledger.rendering.patched_files())
        .chain(ledger.owned.keys())
        .chain(&ledger.folders)
    {
        visit(&lookups, path, 0);
    }
    // A command closes the lock when it ends, or is killed.
    lookups.interest.set(Interest::Lock);
    visit(&lookups, lock, 0);
    if node.settings.source == Source::Directory {
        lookups.interest.set(Interest::Manifests);
        // The reconcile reports what is wrong with the folder.
        mcfgd_host::read_folder(
            &lookups,
            &HostPath::clean(MANIFESTS),
            &mut Diagnostics::default(),
        );
    }
    lookups
}

/// A lookup that fails has still recorded the way up to the fault.
fn visit(tree: &dyn Tree, path: &HostPath, depth: usize) {
    if let (Ok(Some(Kind::Folder)), Some(depth)) = (tree.target_kind(path), depth.checked_sub(1)) {
        for name in tree.list(path).into_iter().flatten().flatten() {
            visit(tree, &path.join(&name), depth);
        }
    }
}
