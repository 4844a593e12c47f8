//! ostree and bootc hosts. An OS update keeps each file of /etc that differs from /usr/etc, as mcfgd's do, so the
//! vendor's new version shows only there. An OS rollback returns to an older /etc, with what mcfgd wrote at the time.

use mcfgd_core::{
    base::{Diagnostic, HostPath, Kind, Tree},
    stored::{Item, Owned},
};

use super::disk::{Disk, unreadable};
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

    /// What the running OS has for `path`, which is in /etc.
    fn default(self, path: &HostPath) -> Result<Option<Item>, Diagnostic> {
        let tree: &dyn Tree = self.0;
        let default = HostPath::clean("/usr").join(path.as_str());
        let physical = tree.locate(&default).map_err(unreadable(&default))?;
        self.0.item(&physical).map_err(unreadable(&default))
    }

    pub fn is_default(self, path: &HostPath, item: Option<&Item>) -> bool {
        is_merged(path)
            && self
                .default(path)
                .is_ok_and(|default| Item::alike(default.as_ref(), item))
    }

    /// An original that was edited on the node stays. Any other is the running OS's.
    pub fn original(self, path: &HostPath, owned: &Owned) -> Result<Option<Item>, Diagnostic> {
        if owned.follows_os && !self.is_default(path, owned.original.as_ref()) {
            self.default(path)
        } else {
            Ok(owned.original.clone())
        }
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

/// Whether each deployment has its own `path`.
pub fn is_merged(path: &HostPath) -> bool {
    path.below("/etc").is_some()
}
