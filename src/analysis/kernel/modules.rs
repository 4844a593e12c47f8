//! Which kernel modules a node has, from the lists that depmod writes and from modprobe's configuration.

use std::cell::OnceCell;

use mcfgd_core::{
    base::{Content, HostPath, Tree},
    stored::ModuleLoad,
};

use super::{drop_ins::MODPROBE, running::Kernel};

pub fn loaded_module<'a>(load: &'a ModuleLoad, kernel: &dyn Kernel) -> Option<&'a String> {
    load.modules.iter().find(|module| kernel.is_loaded(module))
}

#[derive(Debug, PartialEq, Eq)]
pub enum Lookup {
    /// The modules that the name stands for.
    Loadable(Vec<String>),
    /// It is built in, or only modprobe can tell what it stands for. Either way there is nothing to verify.
    Unverifiable,
    Missing,
    /// The node has no lists for the running kernel.
    Unknown,
}

pub struct ModuleIndex<'a> {
    tree: &'a dyn Tree,
    folder: HostPath,
    /// `modules.dep`, which names every loadable module.
    loadable: OnceCell<Option<Content>>,
}

impl<'a> ModuleIndex<'a> {
    /// `release` is the running kernel's.
    pub fn new(tree: &'a dyn Tree, release: &str) -> Self {
        Self {
            tree,
            folder: HostPath::clean("/lib/modules").join(release),
            loadable: OnceCell::new(),
        }
    }

    /// In the order in which modprobe looks.
    pub fn look_up(&self, name: &str) -> Lookup {
        let name = normalized(name);
        let configuration = MODPROBE.lines(self.tree);
        let configuration = Vec::from_iter(configuration.iter().map(|line| line.text.as_str()));
        let configured = aliases(configuration.iter().copied(), &name);
        let wanted = if configured.is_empty() {
            vec![name.clone()]
        } else {
            configured.clone()
        };
        let Some(loadable) = self.loadable.get_or_init(|| self.read("modules.dep")) else {
            return Lookup::Unknown;
        };
        if wanted.iter().all(|module| lists(loadable, module)) {
            return Lookup::Loadable(wanted);
        }
        let has_command = configuration
            .iter()
            .any(|line| argument_of("install", line).is_some_and(|it| it == name));
        // A device's alias is matched against patterns.
        if has_command || !configured.is_empty() || name.contains(':') || self.is_built_in(&name) {
            return Lookup::Unverifiable;
        }
        let aliased = self.read("modules.alias").unwrap_or_default();
        let modules = aliases(String::from_utf8_lossy(&aliased).lines(), &name);
        if modules.is_empty() {
            Lookup::Missing
        } else {
            Lookup::Loadable(modules)
        }
    }

    fn is_built_in(&self, name: &str) -> bool {
        let is_alias = |record: &str| {
            record
                .split_once(".alias=")
                .is_some_and(|(_, alias)| normalized(alias) == name)
        };
        lists(&self.read("modules.builtin").unwrap_or_default(), name)
            || String::from_utf8_lossy(&self.read("modules.builtin.modinfo").unwrap_or_default())
                .split('\0')
                .any(is_alias)
    }

    fn read(&self, name: &str) -> Option<Content> {
        self.tree.read(&self.folder.join(name)).ok().flatten()
    }
}

/// To the kernel, `-` and `_` in a module's name are the same.
pub fn normalized(name: &str) -> String {
    name.replace('-', "_")
}

/// Whether a line of `list` starts with the file of the module `name`, as in `kernel/net/a.ko.xz: ...`.
fn lists(list: &[u8], name: &str) -> bool {
    String::from_utf8_lossy(list).lines().any(|line| {
        let file = line.split(".ko").next().unwrap_or_default();
        let module = file.rsplit('/').next().unwrap_or_default();
        module.len() == name.len() && normalized(module) == name
    })
}

/// The first argument, normalized, if `line` starts with `command`.
fn argument_of(command: &str, line: &str) -> Option<String> {
    let mut words = line.split_ascii_whitespace();
    if words.next()? != command {
        return None;
    }
    words.next().map(normalized)
}

/// The modules that lines such as `alias NAME MODULE` give for `name`.
fn aliases<'a>(lines: impl Iterator<Item = &'a str>, name: &str) -> Vec<String> {
    let is_match = |pattern: String| {
        pattern
            .strip_suffix('*')
            .map_or(pattern == name, |start| name.starts_with(start))
    };
    lines
        .filter(|line| argument_of("alias", line).is_some_and(is_match))
        .filter_map(|line| line.split_ascii_whitespace().nth(2).map(normalized))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::running::FakeKernel;
    use mcfgd_core::base::Overlay;

    #[test]
    fn a_name_is_a_module_an_alias_or_built_in() {
        let tree = Overlay::of(&[
            (
                "/lib/modules/6.1/modules.dep",
                "kernel/nvme-tcp.ko.xz: kernel/a.ko\nkernel/fs/xfs.ko:\n",
            ),
            (
                "/lib/modules/6.1/modules.alias",
                "alias fs-xfs xfs\nalias pci:v1* nvme_tcp\n",
            ),
            ("/lib/modules/6.1/modules.builtin", "kernel/fs/ext4.ko\n"),
            (
                "/lib/modules/6.1/modules.builtin.modinfo",
                "ext4.license=GPL\0ext4.alias=fs-ext3\0",
            ),
            (
                "/etc/modprobe.d/a.conf",
                "alias storage xfs\ninstall script /bin/true\n",
            ),
        ]);
        let index = ModuleIndex::new(&tree, &FakeKernel::default().release());
        let loadable = |module: &str| Lookup::Loadable(vec![module.to_owned()]);
        for (name, lookup) in [
            ("nvme_tcp", loadable("nvme_tcp")),
            ("nvme-tcp", loadable("nvme_tcp")),
            ("fs-xfs", loadable("xfs")),
            ("storage", loadable("xfs")),
            ("ext4", Lookup::Unverifiable),
            ("fs-ext3", Lookup::Unverifiable),
            ("script", Lookup::Unverifiable),
            ("nvme", Lookup::Missing),
            ("a", Lookup::Missing),
        ] {
            assert_eq!(index.look_up(name), lookup, "{name}");
        }
        assert_eq!(
            ModuleIndex::new(&Overlay::default(), &FakeKernel::default().release()).look_up("a"),
            Lookup::Unknown
        );
    }
}
