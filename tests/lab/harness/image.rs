//! The container image, made from the binary under test.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use super::{BINARY, Node, Process, source};

/// Its name on a node that has imported it. A pod must not try to pull it.
pub const IMAGE: &str = "lab.invalid/mcfgd:1";

static ARCHIVE: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("image");
    build(Path::new(BINARY), &folder)
});

/// Returns the archive's path.
pub(super) fn build(binary: &Path, folder: &Path) -> PathBuf {
    let mut build = Command::new(source("packaging/build"));
    build.args(["--only", "image", "--image", IMAGE]);
    build.arg("--binary").arg(binary).arg("--out").arg(folder);
    Process::start(build, "").wait().success().trim_end().into()
}

impl Node {
    /// Gives a running container node's containerd the [`IMAGE`].
    pub fn import_image(&self) {
        fs::copy(&*ARCHIVE, self.path("/var/tmp/mcfgd.oci.tar")).unwrap();
        self.sh("ctr -n k8s.io images import --snapshotter native /var/tmp/mcfgd.oci.tar");
    }
}
