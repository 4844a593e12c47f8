//! The kubelet's command line, and the files that it names.

use mcfgd_core::{
    base::{Diagnostic, HostPath, Kind, Place, Tree},
    unit::CommandLine,
};

use super::{distribution::ROOT_DIR, launcher};
use crate::kubelet::{
    config::files::is_unfollowed_link,
    schema::flags::{self, Flag, last},
};

#[derive(Clone)]
pub struct Command {
    pub argv: Vec<String>,
    pub flags: Vec<Flag>,
    /// The `ExecStart=` line.
    pub place: Place,
    pub base: Option<HostPath>,
    pub config_dir: Option<HostPath>,
    /// The kubelet reads nothing from a `--config-dir` that is a symbolic link.
    pub config_dir_is_link: bool,
    /// No launcher such as `nice` comes before the kubelet.
    pub is_direct: bool,
    pub binary: Option<HostPath>,
    pub kubeconfig: Option<HostPath>,
}

pub fn not_known(reason: &str) -> Diagnostic {
    Diagnostic::error(format!("the kubelet's command line is not known: {reason}"))
}

impl Command {
    pub fn new(tree: &dyn Tree, line: &CommandLine) -> Result<Self, String> {
        let words = Vec::from_iter(
            [&line.program]
                .into_iter()
                .chain(line.argv.iter().skip(1))
                .map(String::as_str),
        );
        let Some(at) = launcher::find_kubelet(tree, &words) else {
            return Err(format!(
                "the ExecStart at {} runs another program than the kubelet",
                line.place
            ));
        };
        let program = words[at];
        let flags = flags::parse(line.argv.iter().zip(&line.sources).skip(at + 1));

        let in_search_path = || {
            let places = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"];
            let mut candidates = places
                .into_iter()
                .map(|folder| HostPath::clean(folder).join(program));
            candidates.find(|file| matches!(tree.target_kind(file), Ok(Some(Kind::File))))
        };
        let binary = if program.starts_with('/') {
            Some(HostPath::clean(program))
        } else {
            in_search_path()
        };
        Ok(Self {
            is_direct: at == 0,
            ..Self::with_flags(tree, line.argv.clone(), flags, binary, &line.place)
        })
    }

    pub(crate) fn with_flags(
        tree: &dyn Tree,
        argv: Vec<String>,
        flags: Vec<Flag>,
        binary: Option<HostPath>,
        place: &Place,
    ) -> Self {
        let path = |name| last(&flags, name).map(HostPath::clean);
        Self {
            binary,
            base: path("config"),
            kubeconfig: path("kubeconfig"),
            config_dir: path("config-dir"),
            config_dir_is_link: is_unfollowed_link(tree, &flags),
            is_direct: true,
            place: place.clone(),
            argv,
            flags,
        }
    }

    /// The value of a flag that has no field; `None` if it is absent or empty.
    pub fn value(&self, name: &str) -> Option<&str> {
        last(&self.flags, name)
    }

    pub fn root_dir(&self) -> HostPath {
        HostPath::clean(self.value("root-dir").unwrap_or(ROOT_DIR))
    }
}
