//! ostree and bootc hosts.

use mcfgd_core::base::{Diagnostic, HostPath, Kind, Tree};

use super::disk::Disk;
use crate::plan::Context;

const DEFAULTS: &str = "/usr/etc";

#[derive(Clone, Copy)]
pub struct Ostree<'a>(&'a dyn Disk);

impl<'a> Ostree<'a> {
    pub fn of(context: &Context<'a>) -> Option<Self> {
        let ostree = Self(context.disk);
        // SUSE has a /usr/etc too.
        let is_ostree = ostree.kind(DEFAULTS) == Some(Kind::Folder)
            && (!context.live || ostree.kind("/run/ostree-booted").is_some());
        is_ostree.then_some(ostree)
    }

    fn kind(self, path: &str) -> Option<Kind> {
        let tree: &dyn Tree = self.0;
        tree.target_kind(&HostPath::clean(path)).ok().flatten()
    }

    /// Why a Reboot has to wait, if it would also start another OS. The health gate could not tell whose fault a
    /// failure is, and the rescue record would stay behind in this deployment.
    pub fn staged_update(self) -> Option<Diagnostic> {
        self.kind("/run/ostree/staged-deployment")?;
        let is_locked = self.kind("/run/ostree/staged-deployment-locked").is_some();
        (!is_locked).then(|| {
            Diagnostic::error(
                "an OS update is staged, and the Reboot would put that into effect too",
            )
            .help("reboot the node into the update first, or discard the update")
        })
    }
}
