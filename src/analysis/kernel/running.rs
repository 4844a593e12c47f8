//! What the planner and the health gate ask of the running kernel.

use mcfgd_core::stored::SysctlKey;

/// A read-only view of the running kernel.
pub trait Kernel {
    fn sysctl(&self, key: &SysctlKey) -> Reading;
    /// The keys that match `glob`.
    fn matching(&self, glob: &SysctlKey) -> Vec<SysctlKey>;
    /// False where /proc/sys is read-only, as in a container.
    fn takes_sysctls(&self) -> bool;
    /// As `uname -r` prints it.
    fn release(&self) -> String;
    fn is_loaded(&self, module: &str) -> bool;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reading {
    Value(String),
    /// The key is there and has no value to read, as with `vm.compact_memory`.
    Unreadable,
    /// It names a group of keys, as `net.ipv4` does.
    Group,
    Missing,
}

impl Reading {
    pub fn value(self) -> Option<String> {
        match self {
            Self::Value(value) => Some(value),
            _ => None,
        }
    }
}

/// A kernel for tests. Keys are in the spelling with dots.
#[cfg(test)]
#[derive(Default)]
pub struct FakeKernel {
    pub sysctls: Vec<(&'static str, &'static str)>,
    pub modules: Vec<&'static str>,
}

#[cfg(test)]
impl Kernel for FakeKernel {
    fn sysctl(&self, key: &SysctlKey) -> Reading {
        let key = key.to_string();
        match self.sysctls.iter().find(|(name, _)| *name == key) {
            Some((_, value)) => Reading::Value((*value).to_owned()),
            None if self
                .sysctls
                .iter()
                .any(|(name, _)| name.starts_with(&format!("{key}."))) =>
            {
                Reading::Group
            }
            None => Reading::Missing,
        }
    }

    fn matching(&self, glob: &SysctlKey) -> Vec<SysctlKey> {
        let glob = glob.to_string();
        let (start, end) = glob.split_once('*').unwrap();
        let names = self.sysctls.iter().map(|(name, _)| *name);
        names
            .filter(|name| name.starts_with(start) && name.ends_with(end))
            .map(SysctlKey::new)
            .collect()
    }

    fn takes_sysctls(&self) -> bool {
        true
    }

    fn release(&self) -> String {
        "6.1".to_owned()
    }

    fn is_loaded(&self, module: &str) -> bool {
        self.modules.contains(&module)
    }
}
