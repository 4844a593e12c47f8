//! The name of a sysctl.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::HostPath;

const FOLDER: &str = "/proc/sys";

/// A key, held as its path below /proc/sys. It cannot lead out of that folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct SysctlKey(HostPath);

impl SysctlKey {
    /// Reads either spelling: `net.ipv4.conf.eth0/100.rp_filter` or `net/ipv4/conf/eth0.100/rp_filter`.
    pub fn new(text: &str) -> Self {
        let first_separator = text.chars().find(|c| matches!(c, '.' | '/'));
        if first_separator == Some('.') {
            Self(HostPath::clean(&swap_separators(text)))
        } else {
            Self(HostPath::clean(text))
        }
    }

    /// The key whose file is `path`, if that is in /proc/sys.
    pub fn of_file(path: &HostPath) -> Option<Self> {
        Some(Self(HostPath::clean(path.below(FOLDER)?)))
    }

    pub fn file(&self) -> HostPath {
        HostPath::clean(FOLDER).join(self.0.as_str())
    }

    /// Such as `net`, `ipv4` and `ip_forward`.
    pub fn parts(&self) -> Vec<&str> {
        self.0.as_str().split('/').skip(1).collect()
    }

    pub fn is_glob(&self) -> bool {
        self.0.as_str().contains(['*', '?', '['])
    }
}

/// The spelling with dots.
impl fmt::Display for SysctlKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&swap_separators(&self.0.as_str()[1..]))
    }
}

impl From<String> for SysctlKey {
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}

impl From<SysctlKey> for String {
    fn from(key: SysctlKey) -> Self {
        key.0.as_str().to_owned()
    }
}

fn swap_separators(text: &str) -> String {
    let swap = |c| match c {
        '.' => '/',
        '/' => '.',
        other => other,
    };
    text.chars().map(swap).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_name_one_file_in_the_kernels_folder() {
        let dotted = "net.ipv4.conf.eth0/100.rp_filter";
        let key = SysctlKey::new("net/ipv4/conf/eth0.100/rp_filter");
        assert_eq!(SysctlKey::new(dotted), key);
        assert_eq!(key.to_string(), dotted);
        assert_eq!(SysctlKey::from(String::from(key.clone())), key);
        assert_eq!(
            SysctlKey::new("a/../../../etc/passwd").file().as_str(),
            "/proc/sys/etc/passwd"
        );
    }
}
