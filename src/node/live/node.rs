//! The node that is being worked on, and who is listening.

use std::{
    cell::{Cell, RefCell},
    path::{Path, PathBuf},
    rc::{Rc, Weak},
    sync::Arc,
    time::{Duration, Instant},
};

use mcfgd_analysis::{
    kubelet::{self, Kubelet},
    settings::{Settings, Source},
};
use mcfgd_api::{ApiError, Connection, Identity, NodeApi};
use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath, Tree},
    model::NodeValues,
};
use mcfgd_engine::{
    Event,
    store::{Store, StoreError},
};
use mcfgd_host::{Root, Snapshot, facts, systemd::Systemd};

/// The least pause between two retests.
const RETEST_PAUSE: Duration = Duration::from_secs(10);

pub struct LocalNode {
    pub root: Root,
    pub settings: Settings,
    /// What is wrong with the settings. Any error there refuses every change.
    pub settings_errors: Diagnostics,
    /// `--role`.
    pub role: Option<String>,
    /// `--node-object`.
    pub given_values: Option<NodeValues>,
    pub systemd: Systemd,
    /// Until when the daemon starts no further trial pod, pull or health check outside a change.
    next_retest: Cell<Option<Instant>>,
    /// Alive while a gate runs. It asks often, and the files stand still meanwhile.
    pinned_kubelet: RefCell<Weak<Kubelet>>,
    /// Where the runtime last answered. The kubelet's files may name a socket that it has yet to use.
    pub(super) runtime_socket: RefCell<Option<HostPath>>,
    connection: RefCell<Option<Arc<Connection>>>,
    listener: Box<dyn Fn(Event)>,
}

impl LocalNode {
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
        let mut settings_errors = Diagnostics::default();
        let mut settings = Settings::load(&root, &mut settings_errors);
        // The error may be in the very line that says `drift: report`.
        if settings_errors.has_errors() {
            settings.own.insert("drift".to_owned(), "report".into());
            settings.repairs_drift = false;
        }
        let mut node = Self {
            root,
            settings,
            settings_errors,
            role,
            given_values: None,
            systemd: Systemd::default(),
            next_retest: Cell::default(),
            pinned_kubelet: RefCell::default(),
            runtime_socket: RefCell::default(),
            connection: RefCell::default(),
            listener,
        };
        node.inherit_settings();
        Ok(node)
    }

    /// Settings with an error leave the old ones in force.
    pub fn reload_settings(&mut self) {
        self.settings_errors = Diagnostics::default();
        let settings = Settings::load(&self.root, &mut self.settings_errors);
        if !self.settings_errors.has_errors() {
            self.settings = settings;
        }
        self.inherit_settings();
    }

    /// Follows the `spec.settings` that are applied. Those of a change count only once it has passed, but for those
    /// that add to its gate.
    pub fn inherit_settings(&mut self) {
        // Whatever needs the state fails on it too, and says so.
        if let Err(error) = inherit(&self.root, &mut self.settings) {
            tracing::debug!("{error}");
        }
    }

    /// The kubelet, as the node's files describe it at this moment.
    pub fn kubelet(&self) -> Rc<Kubelet> {
        let pinned = self.pinned_kubelet.borrow().upgrade();
        pinned.unwrap_or_else(|| Rc::new(self.kubelet_in(&Snapshot::new(&self.root))))
    }

    /// The files are not read again for as long as the result is kept.
    pub(super) fn pin_kubelet(&self) -> Rc<Kubelet> {
        let kubelet = self.kubelet();
        self.pinned_kubelet.replace(Rc::downgrade(&kubelet));
        kubelet
    }

    /// The kubelet that a view of the node's `files` describes.
    pub fn kubelet_in(&self, files: &dyn Tree) -> Kubelet {
        kubelet::inspect_unit(files, self.settings.kubelet_unit.as_deref())
    }

    pub(super) fn may_retest(&self) -> bool {
        self.next_retest
            .get()
            .is_none_or(|next| next <= Instant::now())
    }

    /// Looks that keep failing slowly must leave the lock free most of the time.
    pub(super) fn note_retest(&self, took: Duration) {
        self.next_retest
            .set(Some(Instant::now() + RETEST_PAUSE.max(took * 4)));
    }

    /// The name of its Node. With no API server to ask, it is the one that the kubelet would choose.
    pub(super) async fn name(&self) -> String {
        if let Ok(Some(api)) = self.api().await {
            return api.name().to_owned();
        }
        let Identity {
            node_name,
            hostname_override,
            hostname,
            ..
        } = self.identity();
        node_name
            .or(hostname_override)
            .unwrap_or(hostname)
            .to_lowercase()
    }

    pub fn tell(&self, event: Event) {
        (self.listener)(event);
    }

    /// The one connection to the API server. It is replaced when the kubeconfig's path or the node's name changes.
    pub fn connection(&self) -> Arc<Connection> {
        let identity = self.identity();
        let mut kept = self.connection.borrow_mut();
        kept.take_if(|connection| *connection.identity() != identity);
        kept.get_or_insert_with(|| Arc::new(Connection::new(identity)))
            .clone()
    }

    /// The kubeconfig may not exist yet.
    fn identity(&self) -> Identity {
        let kubelet = self.kubelet();
        let path = |path: &HostPath| PathBuf::from(path.as_str());
        let kubelets_own = path(&kubelet.kubeconfig_or_usual());
        Identity {
            kubeconfig: self
                .settings
                .kubeconfig
                .as_ref()
                .map_or(kubelets_own.clone(), path),
            kubelet_kubeconfig: kubelets_own,
            node_name: self.settings.node_name.clone(),
            hostname_override: kubelet.node_name().map(str::to_owned),
            hostname: facts::hostname(),
        }
    }

    /// `None` on a node that is in no cluster.
    pub(super) fn cluster(&self) -> Option<Arc<Connection>> {
        if !self.root.is_live() {
            return None;
        }
        let connection = self.connection();
        // A kubeconfig that the settings name is meant to be there, so its absence is an error later.
        let is_missing = connection
            .identity()
            .kubeconfig
            .try_exists()
            .is_ok_and(|exists| !exists);
        (self.settings.kubeconfig.is_some() || !is_missing).then_some(connection)
    }

    /// `None` on a node that is in no cluster.
    pub(super) async fn api(&self) -> Result<Option<NodeApi>, ApiError> {
        match self.cluster() {
            Some(connection) => connection.api().await.map(Some),
            None => Ok(None),
        }
    }

    /// For work that needs the API server, on a node that had it.
    pub(super) async fn required_api(&self) -> Result<NodeApi, ApiError> {
        self.connection().api().await
    }
}

fn inherit(root: &Root, settings: &mut Settings) -> Result<(), StoreError> {
    let store = Store::open(root)?;
    let applied = store.state()?.settings;
    settings.inherit(&applied.current);
    if let Some(earlier) = &applied.earlier {
        settings.keep_gate_of(earlier);
    }
    if settings.source == Source::Cluster
        && let Some(assigned) = store.assignment()?.rendering
    {
        settings.keep_gate_of(&assigned.policies.setting_values());
    }
    Ok(())
}
