//! The node that is being worked on, and who is listening.

use std::path::{Path, PathBuf};

use crate::{
    api::{ApiError, NodeApi},
    base::{Diagnostic, Diagnostics, HostPath},
    host::{Root, Snapshot, facts, systemd::Systemd},
    kubelet,
    plan::Plan,
    render::Skipped,
    settings::Settings,
    store::Record,
};

/// Where kubeadm puts it, for when the kubelet's command line does not tell.
const USUAL_KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";

/// Progress, for a terminal or a log.
pub enum Event<'a> {
    Planned {
        plan: &'a Plan,
        skipped: &'a [Skipped],
        found: &'a Diagnostics,
    },
    Doing(&'a str),
    Trouble(&'a str),
    /// A change has ended, one way or another.
    Recorded(&'a Record),
}

/// How to reach the API server as this node.
#[derive(Clone, PartialEq)]
pub struct Credentials {
    pub kubeconfig: PathBuf,
    pub name_override: Option<String>,
}

pub struct Node {
    pub root: Root,
    pub settings: Settings,
    /// Faults in the settings. They refuse every change.
    pub settings_faults: Diagnostics,
    /// `--role`.
    pub role: Option<String>,
    pub systemd: Systemd,
    listener: Box<dyn Fn(Event)>,
}

impl Node {
    pub fn open(
        root: Option<&Path>,
        role: Option<String>,
        listener: Box<dyn Fn(Event)>,
    ) -> Result<Self, Diagnostic> {
        let root = Root::open(root).map_err(|cause| {
            let folder = root.unwrap_or(Path::new("/")).display();
            Diagnostic::error(format!("cannot use {folder} as the root: {cause}"))
                .help("give a directory that exists")
        })?;
        let mut settings_faults = Diagnostics::default();
        let mut settings = Settings::load(&root, &mut settings_faults);
        // The fault may be in the very line that says `drift: report`.
        settings.repairs_drift &= !settings_faults.has_errors();
        Ok(Self {
            root,
            settings,
            settings_faults,
            role,
            systemd: Systemd::default(),
            listener,
        })
    }

    /// Settings with a fault leave the old ones in force.
    pub fn reload_settings(&mut self) {
        self.settings_faults = Diagnostics::default();
        let settings = Settings::load(&self.root, &mut self.settings_faults);
        if !self.settings_faults.has_errors() {
            self.settings = settings;
        }
    }

    pub fn tell(&self, event: Event) {
        (self.listener)(event);
    }

    /// The kubeconfig may not exist yet.
    pub fn credentials(&self) -> Credentials {
        let kubelet = kubelet::inspect(&Snapshot::new(&self.root));
        let usual = HostPath::clean(USUAL_KUBECONFIG);
        let kubeconfig = self
            .settings
            .kubeconfig
            .as_ref()
            .or(kubelet.kubeconfig())
            .unwrap_or(&usual);
        Credentials {
            kubeconfig: kubeconfig.as_str().into(),
            name_override: kubelet.node_name().map(str::to_owned),
        }
    }

    /// `None` on a node that is in no cluster.
    pub(super) async fn api(&self) -> Result<Option<NodeApi>, ApiError> {
        if !self.root.is_live() {
            return Ok(None);
        }
        let Credentials {
            kubeconfig,
            name_override,
        } = self.credentials();
        // One that the settings name is meant to be there, and its absence is an error.
        if self.settings.kubeconfig.is_none() && kubeconfig.try_exists().is_ok_and(|exists| !exists)
        {
            return Ok(None);
        }
        NodeApi::connect(&kubeconfig, name_override.as_deref(), &facts::hostname())
            .await
            .map(Some)
    }
}
