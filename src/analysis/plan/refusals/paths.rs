//! The paths that no manifest may have.

use mcfgd_core::{
    base::{Diagnostic, HostPath, Kind, Tree, text},
    model::{Body, Entry, Rendering},
    unit::{PathRole, SearchPaths},
};

use crate::{kubelet::Kubelet, plan::files::disk::unreadable, settings};

/// Leaves room, under Linux's limit, for a temporary name and for the folder that `--root` names.
const LONGEST_PATH: usize = 1024;
const KERNEL: [&str; 3] = ["/proc", "/sys", "/dev"];
const OWN: [&str; 7] = [
    settings::FOLDER,
    settings::FILE,
    settings::MANIFESTS,
    settings::STATE,
    settings::RESCUE,
    settings::CHART_FOLDER,
    "/usr/bin/mcfgd",
];
const UNIT_REMEDY: &str = "mcfgd never writes a unit file or a link that enables or masks one: ship the unit in the \
                           OS image, and change it with a drop-in under systemd.units[].dropins; \
                           docs/recipes.md shows how drop-ins turn a unit on or off";

struct Protected {
    path: HostPath,
    what: &'static str,
    remedy: &'static str,
}

pub struct PathRules {
    units: SearchPaths,
    protected: Vec<Protected>,
}

/// An entry whose path is allowed.
pub struct Admitted {
    pub physical: HostPath,
    pub kind: Kind,
    /// The unit whose drop-in folder it is in, however it was declared.
    pub drop_in: Option<String>,
}

/// Files go last, as they may lie behind a link that the same rendering makes.
pub fn in_placing_order(rendering: &Rendering) -> impl Iterator<Item = (&HostPath, &Entry)> {
    let is_file = |(_, entry): &(&HostPath, &Entry)| matches!(entry.body, Body::File { .. });
    let entries = rendering
        .entries
        .iter()
        .map(|(path, entry)| (path, &**entry));
    let others = entries.clone().filter(move |pair| !is_file(pair));
    others.chain(entries.filter(is_file))
}

impl PathRules {
    pub fn new(tree: &dyn Tree, kubelet: &Kubelet) -> Self {
        let mut protected = Vec::new();
        let mut protect = |path: HostPath, what, remedy| {
            // A path that cannot be resolved cannot be reached by another name either.
            let mut spellings = Vec::from_iter(
                [tree.locate(&path), tree.resolve(&path)]
                    .into_iter()
                    .flatten(),
            );
            spellings.push(path);
            spellings.dedup();
            protected.extend(
                spellings
                    .into_iter()
                    .map(|path| Protected { path, what, remedy }),
            );
        };
        for path in KERNEL {
            protect(
                HostPath::clean(path),
                "the kernel's",
                "write to /etc/sysctl.d, /etc/tmpfiles.d or /etc/udev instead",
            );
        }
        protect(
            HostPath::clean("/boot"),
            "the boot loader's",
            "change the OS image instead",
        );
        for path in OWN {
            protect(
                HostPath::clean(path),
                "mcfgd's own",
                "set mcfgd up in the OS image or at provisioning",
            );
        }
        for (path, what) in kubelet.protected_paths() {
            protect(
                path,
                what,
                "the platform writes it; change the kubelet with a snippet: `mcfgd kubelet set --help`",
            );
        }
        let units = SearchPaths::resolve(tree);
        for path in units.linked_unit_files() {
            protect(
                path.clone(),
                "a unit file, which a link in systemd's search path names",
                UNIT_REMEDY,
            );
        }
        Self { units, protected }
    }

    /// Checks the path both as it is spelt and as `tree` resolves it.
    pub fn admit(
        &self,
        tree: &dyn Tree,
        declared: &HostPath,
        body: &Body,
    ) -> Result<Admitted, Diagnostic> {
        let kind = match body {
            Body::File { .. } => Kind::File,
            Body::Folder => Kind::Folder,
            Body::Link { target } => Kind::Link(target.clone()),
        };
        let mut drop_in = self.check(declared, &kind)?;
        let physical = tree.locate(declared).map_err(unreadable(declared))?;
        if physical != *declared {
            let through = |fault: Diagnostic| Diagnostic {
                message: format!("{}; {declared} leads there", fault.message),
                ..fault
            };
            drop_in = self.check(&physical, &kind).map_err(through)?.or(drop_in);
        }
        Ok(Admitted {
            physical,
            kind,
            drop_in,
        })
    }

    /// Whether `kind` may be put at `path`. For a drop-in, returns its unit.
    pub fn check(&self, path: &HostPath, kind: &Kind) -> Result<Option<String>, Diagnostic> {
        let refuse = |why: String, remedy: &str| {
            Err(Diagnostic::error(format!("{path} is refused: {why}")).help(remedy))
        };
        if path.as_str().len() > LONGEST_PATH {
            let long = format!(
                "{} is refused: it is longer than {LONGEST_PATH} bytes",
                text::brief(path.as_str())
            );
            return Err(Diagnostic::error(long).help("use a shorter path"));
        }
        // A link on the node can lead to a name that no manifest could give, and that the state could not hold.
        if let Err(cause) = HostPath::new(path.as_str()) {
            return refuse(cause.to_string(), "use another path");
        }
        if path.is_root() || path.as_str().contains("/.mcfgd-") {
            return refuse("the name is reserved".to_owned(), "use another path");
        }
        for Protected {
            path: protected,
            what,
            remedy,
        } in &self.protected
        {
            if path == protected {
                return refuse(format!("it is {what}"), remedy);
            } else if path.is_within(protected.as_str()) {
                return refuse(format!("{protected} is {what}"), remedy);
            } else if *kind != Kind::Folder && protected.is_within(path.as_str()) {
                return refuse(
                    format!("it would hide {protected}, which is {what}"),
                    "use another path",
                );
            }
        }
        match self.units.classify(path, kind) {
            PathRole::Forbidden(what) => refuse(format!("it would be {what}"), UNIT_REMEDY),
            PathRole::DropIn { unit } => Ok(Some(unit)),
            PathRole::Other => Ok(None),
        }
    }
}
