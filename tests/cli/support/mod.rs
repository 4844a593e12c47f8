//! A scratch host, and the binary run on it.

mod objects;
mod store;
mod tree;

use std::{
    fmt, fs,
    os::unix::{fs::PermissionsExt, process::ExitStatusExt},
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;
use tempfile::TempDir;

pub use self::{objects::*, store::*, tree::*};

pub const BINARY: &str = env!("CARGO_BIN_EXE_mcfgd");
pub const MANIFESTS: &str = "/etc/mcfgd/manifests";
pub const SETTINGS: &str = "/etc/mcfgd/config.yaml";
pub const STATE: &str = "/var/lib/mcfgd";

/// Something that befalls a host, for tables.
pub type Mishap = fn(&Host) -> &Host;

/// Its methods take paths as the host sees them, such as `/etc/motd`.
pub struct Host {
    /// Holds the root and, beside it, what must stay outside.
    scratch: TempDir,
}

impl Host {
    /// With only an empty /etc and /var/lib.
    pub fn new() -> Self {
        Self::within(&std::env::temp_dir())
    }

    /// For tests of hundreds of runs, to which a real disk would only add waiting.
    pub fn in_memory() -> Self {
        Some(Path::new("/dev/shm"))
            .filter(|folder| folder.is_dir())
            .map_or_else(Self::new, Self::within)
    }

    fn within(folder: &Path) -> Self {
        let host = Self {
            scratch: tempfile::tempdir_in(folder).unwrap(),
        };
        host.mkdir("/etc").mkdir("/var/lib");
        host
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.outside("root").join(path.trim_start_matches('/'))
    }

    /// A place beside the root, which is also where commands run.
    pub fn outside(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn mkdir(&self, path: &str) -> &Self {
        fs::create_dir_all(self.path(path)).unwrap();
        self
    }

    /// Makes the folders above it too. A new file is world-readable, whatever the umask.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> &Self {
        let is_new = !self.exists(path);
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), contents).unwrap();
        if is_new {
            self.chmod(path, 0o644)
        } else {
            self
        }
    }

    pub fn link(&self, path: &str, target: &str) -> &Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
        self
    }

    pub fn chmod(&self, path: &str, mode: u32) -> &Self {
        fs::set_permissions(self.path(path), fs::Permissions::from_mode(mode)).unwrap();
        self
    }

    /// Removes a file, a link or a whole folder.
    pub fn remove(&self, path: &str) -> &Self {
        fs::remove_file(self.path(path))
            .or_else(|_| fs::remove_dir_all(self.path(path)))
            .unwrap();
        self
    }

    /// Puts a file in the manifest folder, as git would.
    pub fn manifest(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        self.write(&format!("{MANIFESTS}/{name}"), contents)
    }

    pub fn exists(&self, path: &str) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    #[track_caller]
    pub fn mode(&self, path: &str) -> u32 {
        self.path(path)
            .symlink_metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o7777
    }

    /// Runs mcfgd with `--root` and these arguments, which are split at spaces.
    pub fn run(&self, arguments: &str) -> Output {
        self.pipe(arguments, "")
    }

    /// As `run`, with standard input.
    pub fn pipe(&self, arguments: &str, input: impl AsRef<[u8]>) -> Output {
        self.start(Command::new(BINARY), arguments, input)
    }

    /// As `pipe`, for a command that ends in the binary's path.
    pub fn start(&self, mut command: Command, arguments: &str, input: impl AsRef<[u8]>) -> Output {
        fs::write(self.outside("stdin"), input).unwrap();
        command
            .args(["--root", "root"])
            .args(arguments.split_whitespace())
            .current_dir(self.scratch.path());
        command
            .env_remove("CLICOLOR_FORCE")
            .stdin(fs::File::open(self.outside("stdin")).unwrap());
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let code = output
            .status
            .code()
            .or(output.status.signal().map(|signal| 128 + signal))
            .unwrap();
        Output {
            code,
            stdout,
            stderr,
            arguments: arguments.to_owned(),
        }
    }

    /// `apply -f -`.
    pub fn apply(&self, manifests: impl AsRef<[u8]>) -> Output {
        self.pipe("apply -f -", manifests)
    }

    /// The JSON of a command that succeeds.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        self.run(&format!("{arguments} -o json")).exits(0).json()
    }
}

#[must_use]
pub struct Output {
    /// 128 and the signal's number if it was killed, as in a shell.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    arguments: String,
}

impl Output {
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, code, "{self}");
        self
    }

    /// Asserts that either stream has `text`.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "{text:?} is missing: {self}"
        );
        self
    }

    #[track_caller]
    pub fn omits(&self, text: &str) -> &Self {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "{text:?} is shown: {self}"
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause}: {self}"))
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            code,
            stdout,
            stderr,
            arguments,
        } = self;
        write!(
            f,
            "$ mcfgd {arguments}\n-- stdout\n{stdout}-- stderr\n{stderr}-- exit status {code}"
        )
    }
}

/// One field of each item of a JSON list, as text.
#[track_caller]
pub fn column(list: &Value, field: &str) -> Vec<String> {
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| text(&item[field]))
        .collect()
}
