//! Which files systemd reads from a folder such as sysctl.d, and in what order.

use std::collections::BTreeMap;

use mcfgd_core::base::{HostPath, Tree};

pub const COMMENT_MARKS: [char; 2] = ['#', ';'];

pub const SYSCTL: AppliedFiles = AppliedFiles {
    drop_ins: DropIns { folder: "sysctl.d" },
    unit: "systemd-sysctl.service",
    unit_alias: "procps.service",
    linked_file: "/etc/sysctl.conf",
};
pub const MODULES_LOAD: AppliedFiles = AppliedFiles {
    drop_ins: DropIns {
        folder: "modules-load.d",
    },
    unit: "systemd-modules-load.service",
    unit_alias: "kmod.service",
    linked_file: "/etc/modules",
};
pub const MODPROBE: DropIns = DropIns {
    folder: "modprobe.d",
};

/// A file in an earlier one of these hides a file of the same name in a later one.
const PREFIXES: [&str; 5] = ["/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"];

/// The folders of one name below each of systemd's prefixes.
pub struct DropIns {
    folder: &'static str,
}

/// The drop-ins that one of systemd's units applies to the kernel.
pub struct AppliedFiles {
    pub drop_ins: DropIns,
    pub unit: &'static str,
    /// Debian's other name for the unit.
    unit_alias: &'static str,
    /// The traditional file, to which distributions have a link among the drop-ins.
    linked_file: &'static str,
}

impl AppliedFiles {
    pub fn has(&self, path: &HostPath) -> bool {
        self.drop_ins.reads(path) || path.as_str() == self.linked_file
    }

    pub fn is_applied_by(&self, unit: &str) -> bool {
        unit == self.unit || unit == self.unit_alias
    }
}

/// A line that is neither blank nor a comment, without the white space around it.
#[derive(Clone, Debug)]
pub struct Line {
    pub file: HostPath,
    pub number: u32,
    pub text: String,
}

impl DropIns {
    /// Whether systemd reads a file at `path`, unless another one hides it.
    pub fn reads(&self, path: &HostPath) -> bool {
        let (folder, name) = path.split();
        let prefix = folder
            .strip_suffix(self.folder)
            .and_then(|rest| rest.strip_suffix('/'));
        prefix.is_some_and(|prefix| PREFIXES.contains(&prefix)) && is_read(name)
    }

    /// The lines of all files, in the order in which systemd reads them. Like systemd, skips a file that it cannot read.
    pub fn lines(&self, tree: &dyn Tree) -> Vec<Line> {
        let mut by_name = BTreeMap::new();
        for prefix in PREFIXES {
            let folder = HostPath::clean(prefix).join(self.folder);
            let names = tree.list(&folder).ok().flatten().unwrap_or_default();
            for name in names.into_iter().filter(|name| is_read(name)) {
                let path = folder.join(&name);
                by_name.entry(name).or_insert(path);
            }
        }
        let mut lines = Vec::new();
        for file in by_name.into_values() {
            let bytes = tree.read(&file).ok().flatten().unwrap_or_default();
            for (number, text) in (1..).zip(String::from_utf8_lossy(&bytes).lines()) {
                let text = text.trim_ascii();
                if !text.is_empty() && !text.starts_with(COMMENT_MARKS) {
                    lines.push(Line {
                        file: file.clone(),
                        number,
                        text: text.to_owned(),
                    });
                }
            }
        }
        lines
    }
}

fn is_read(name: &str) -> bool {
    name.ends_with(".conf") && !name.starts_with('.')
}
