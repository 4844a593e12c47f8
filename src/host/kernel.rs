//! The running kernel's sysctls and modules.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
};

use mcfgd_analysis::kernel::{Kernel, Reading};
use mcfgd_core::{stored::SysctlKey, unit};
use rustix::fs::StatVfsMountFlags;

use super::Root;

/// Room for any value but a huge list of reserved ports.
const LONGEST_VALUE: usize = 16 << 10;

pub struct RunningKernel<'a>(&'a Root);

impl<'a> RunningKernel<'a> {
    /// `None` under `--root`.
    pub fn of(root: &'a Root) -> Option<Self> {
        root.is_live().then_some(Self(root))
    }

    pub fn set(&self, key: &SysctlKey, value: &str) -> io::Result<()> {
        let mut file = File::options().write(true).open(key.file().as_str())?;
        file.write_all(format!("{value}\n").as_bytes())
    }
}

impl Kernel for RunningKernel<'_> {
    fn sysctl(&self, key: &SysctlKey) -> Reading {
        // Most keys give their value only to the first read.
        let mut value = vec![0; LONGEST_VALUE];
        let length = File::open(key.file().as_str()).and_then(|mut file| file.read(&mut value));
        match length.map_err(|error| error.kind()) {
            Ok(length) => Reading::Value(
                String::from_utf8_lossy(&value[..length])
                    .trim_end()
                    .to_owned(),
            ),
            Err(io::ErrorKind::IsADirectory) => Reading::Group,
            Err(
                io::ErrorKind::NotFound
                | io::ErrorKind::NotADirectory
                | io::ErrorKind::InvalidInput,
            ) => Reading::Missing,
            Err(_) => Reading::Unreadable,
        }
    }

    fn matching(&self, glob: &SysctlKey) -> Vec<SysctlKey> {
        // An interface may go while its folder is listed. Its keys then no longer matter.
        let files = unit::expand_glob(self.0.tree(), &glob.file()).unwrap_or_default();
        let keys = files.iter().filter_map(SysctlKey::of_file);
        keys.filter(|key| !matches!(self.sysctl(key), Reading::Missing | Reading::Group))
            .collect()
    }

    fn takes_sysctls(&self) -> bool {
        rustix::fs::statvfs("/proc/sys/net")
            .is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::RDONLY))
    }

    fn release(&self) -> String {
        rustix::system::uname()
            .release()
            .to_string_lossy()
            .into_owned()
    }

    fn is_loaded(&self, module: &str) -> bool {
        !module.contains(['/', '.']) && fs::exists(format!("/sys/module/{module}")).unwrap_or(false)
    }
}
