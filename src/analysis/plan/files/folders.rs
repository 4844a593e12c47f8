//! The folders that mcfgd makes on the way to its files, and takes away when they are empty.

use std::collections::{BTreeSet, HashMap};

use mcfgd_core::{
    base::{Diagnostic, HostPath, Planned, Tree},
    stored::{Form, Item, Step},
};

use super::{disk::unreadable, layout::FOLDER_MODE};
use crate::plan::Draft;

impl Draft<'_> {
    /// The steps for folders, and the folders that are mcfgd's afterwards. Those in `keep` stay even if empty.
    pub(crate) fn settle_folders(
        &mut self,
        keep: &[&HostPath],
    ) -> Result<(Vec<Step>, BTreeSet<HostPath>), Diagnostic> {
        let disk = self.context.disk;
        let made = std::mem::take(&mut self.layout.new_folders);
        let mut folders: BTreeSet<_> = self.survey.folders.union(&made).cloned().collect();
        folders.retain(|folder| !self.owned.contains_key(folder));
        let occupied: BTreeSet<_> = self.layout.wanted.keys().map(HostPath::parent).collect();
        let mut removals: HashMap<_, _> = (self.changes.iter_mut().map(|change| &mut change.step))
            .filter(|step| step.after.is_none())
            .map(|step| (step.path.clone(), step))
            .collect();
        let mut steps = Vec::new();
        // Deepest first, so that a folder which held only empty folders goes too.
        for path in folders.clone().into_iter().rev() {
            let is_new = made.contains(&path);
            let used = keep.contains(&&path)
                || (!is_new && occupied.contains(&path))
                || !self
                    .layout
                    .after
                    .names(&path)
                    .map_err(unreadable(&path))?
                    .is_empty();
            // An empty folder that cannot be removed does no harm.
            if !is_new && (used || disk.check_writable(&path).is_err()) {
                continue;
            }
            let after = if used {
                disk.check_writable(&path)?;
                let folder = Item::new(Form::Folder, FOLDER_MODE, self.context.owner.ids());
                Some(disk.labelled(&path, folder, None)?)
            } else {
                self.layout.after.set(path.clone(), Planned::Absent);
                folders.remove(&path);
                None
            };
            // The folder may take the place of a file that the same change removes.
            if let Some(removal) = removals.get_mut(&path) {
                removal.after = after;
                continue;
            }
            let before = disk.item(&path).map_err(unreadable(&path))?;
            if before.is_some() || after.is_some() {
                steps.push(Step {
                    path,
                    before,
                    after,
                    is_secret: false,
                });
            }
        }
        Ok((steps, folders))
    }
}
