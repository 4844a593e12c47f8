//! mcfgd's own places on a host, and its settings file.

use std::{net::SocketAddr, time::Duration};

use mcfgd_core::{
    base::{self, Diagnostic, Diagnostics, HostPath, Tree},
    manifest,
    model::{SettingValues, Window},
    unit,
    yaml::{self, Field},
};

use crate::kubelet::{self, Rules};

pub const FOLDER: &str = "/etc/mcfgd";
pub const FILE: &str = "/etc/mcfgd/config.yaml";
pub const MANIFESTS: &str = "/etc/mcfgd/manifests";
pub const STATE: &str = "/var/lib/mcfgd";
/// For what need not outlive a boot.
pub const RUNTIME: &str = "/run/mcfgd";
/// mcfgd-rescue.service names it too.
pub const RESCUE: &str = "/etc/systemd/mcfgd-rescue.json";
pub const OWN_UNIT: &str = "mcfgd.service";
/// Where the Helm chart's pod puts the binary, on a host that has no package.
pub const CHART_FOLDER: &str = "/opt/mcfgd/bin";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Directory,
    Cluster,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    Info,
    Debug,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub role: Option<String>,
    pub source: Source,
    /// In place of the kubelet's own.
    pub kubeconfig: Option<HostPath>,
    /// In place of the name in the kubelet's credentials.
    pub node_name: Option<String>,
    /// In place of the unit that is recognised from the node's files.
    pub kubelet_unit: Option<String>,
    pub settle_time: Duration,
    pub start_timeout: Duration,
    pub boot_timeout: Duration,
    /// Whether the health gate starts a pod.
    pub trial_pod: bool,
    /// `drift: repair`, as against `report`.
    pub repairs_drift: bool,
    pub unattended_disruption: bool,
    /// With none, the node may be drained at any time.
    pub maintenance_windows: Vec<Window>,
    /// Whether a failed service's log lines go onto the Node object.
    pub publish_logs: bool,
    pub history_limit: usize,
    pub metrics_address: Option<SocketAddr>,
    pub log_level: LogLevel,
    pub kubelet: Rules,
    /// What the file says of the keys that `spec.settings` may give too.
    pub own: SettingValues,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            role: None,
            source: Source::Directory,
            kubeconfig: None,
            node_name: None,
            kubelet_unit: None,
            settle_time: Duration::from_secs(10),
            start_timeout: Duration::from_secs(90),
            boot_timeout: Duration::from_mins(10),
            trial_pod: true,
            repairs_drift: true,
            unattended_disruption: false,
            maintenance_windows: Vec::new(),
            publish_logs: false,
            history_limit: 20,
            metrics_address: None,
            log_level: LogLevel::Info,
            kubelet: Rules::default(),
            own: SettingValues::new(),
        }
    }
}

impl Settings {
    /// The host's settings. Where one is at fault, it keeps its default and the fault is in `found`.
    pub fn load(tree: &dyn Tree, found: &mut Diagnostics) -> Self {
        match tree.read(&HostPath::clean(FILE)) {
            Ok(bytes) => Self::parse(FILE, &bytes.unwrap_or_default(), found),
            Err(cause) => {
                found.push(
                    Diagnostic::error(format!("cannot read {FILE}: {cause}"))
                        .help("check its permissions"),
                );
                Self::default()
            }
        }
    }

    pub fn parse(file: &str, bytes: &[u8], found: &mut Diagnostics) -> Self {
        let mut settings = Self::default();
        match yaml::parse(file, bytes).as_deref() {
            Ok([]) => {}
            Ok([document]) => settings.read(&Field::document(document), found),
            Ok([_, second, ..]) => {
                found.push(
                    Diagnostic::error("the settings have a second document")
                        .at(&second.place)
                        .help("join the two"),
                );
            }
            Err(fault) => found.push(fault.clone()),
        }
        settings
    }

    /// Takes from a `spec.settings` what the node's own file leaves open.
    pub fn inherit(&mut self, given: &SettingValues) {
        let usual = Self::default();
        let value = |key: &str| self.own.get(key).or(given.get(key));
        let text = |key: &str| value(key)?.as_str();
        let flag = |key: &str| value(key)?.as_bool();
        let time = |key: &str| base::duration(text(key)?).ok();
        self.settle_time = time("settleTime").unwrap_or(usual.settle_time);
        self.start_timeout = time("startTimeout").unwrap_or(usual.start_timeout);
        self.boot_timeout = time("bootTimeout").unwrap_or(usual.boot_timeout);
        self.trial_pod = flag("trialPod").unwrap_or(usual.trial_pod);
        self.repairs_drift = text("drift") != Some("report");
        self.publish_logs = flag("publishLogs").unwrap_or(usual.publish_logs);
        self.history_limit = value("historyLimit")
            .and_then(|limit| usize::try_from(limit.as_u64()?).ok())
            .unwrap_or(usual.history_limit);
        self.metrics_address = text("metricsAddress").and_then(|address| address.parse().ok());
        self.log_level = match text("logLevel") {
            Some("debug") => LogLevel::Debug,
            _ => usual.log_level,
        };
    }

    /// Makes the health gate look at least as long and as closely as it would under `other`.
    pub fn keep_gate_of(&mut self, other: &SettingValues) {
        let mut theirs = self.clone();
        theirs.inherit(other);
        self.settle_time = self.settle_time.max(theirs.settle_time);
        self.start_timeout = self.start_timeout.max(theirs.start_timeout);
        self.boot_timeout = self.boot_timeout.max(theirs.boot_timeout);
        self.trial_pod |= theirs.trial_pod;
    }

    fn read(&mut self, document: &Field, found: &mut Diagnostics) {
        let Some(mut fields) = document.map(found) else {
            return;
        };
        macro_rules! set {
            ($key:literal, $target:expr, |$field:ident| $value:expr) => {
                if let Some(value) = fields.take($key).and_then(|$field| $value) {
                    $target = value.into();
                }
            };
        }
        let role = |text: &str| {
            manifest::valid_role(text)
                .map(|()| text.to_owned())
                .map_err(str::to_owned)
        };
        let path = |text: &str| HostPath::new(text).map_err(|cause| cause.to_string());
        let sources = [
            ("directory", Source::Directory),
            ("cluster", Source::Cluster),
        ];
        set!("role", self.role, |field| checked(&field, role, found));
        set!("source", self.source, |field| field.one_of(&sources, found));
        set!("kubeconfig", self.kubeconfig, |field| checked(
            &field, path, found
        ));
        let name = |text: &str| {
            manifest::valid_name(text)
                .map(|()| text.to_owned())
                .map_err(str::to_owned)
        };
        set!("nodeName", self.node_name, |field| checked(
            &field, name, found
        ));
        set!("kubeletUnit", self.kubelet_unit, |field| checked(
            &field, service, found
        ));
        set!(
            "unattendedDisruption",
            self.unattended_disruption,
            |field| field.boolean(found)
        );
        set!("maintenanceWindows", self.maintenance_windows, |field| {
            manifest::read_windows(&field, found)
        });
        let shared = manifest::read_settings(&mut fields, found).into_iter();
        self.own = shared.map(|(key, value, _)| (key, value)).collect();
        self.inherit(&SettingValues::new());
        let mut keys = |name, check: fn(&str) -> Result<(), String>| -> Vec<String> {
            let items = fields
                .take(name)
                .map(|field| field.list(found))
                .unwrap_or_default();
            items
                .iter()
                .filter_map(|item| checked(item, |key| check(key).map(|()| key.to_owned()), found))
                .collect()
        };
        self.kubelet.protected_keys = keys("protectedKubeletKeys", kubelet::check_protected_key);
        self.kubelet.extra_keys = keys("extraKubeletKeys", kubelet::check_extra_key);
        fields.finish(found);
    }
}

fn checked<T>(
    field: &Field,
    parse: impl Fn(&str) -> Result<T, String>,
    found: &mut Diagnostics,
) -> Option<T> {
    parse(field.string(found)?)
        .map_err(|cause| found.push(field.error("is not valid").help(cause)))
        .ok()
}

fn service(name: &str) -> Result<String, String> {
    if !name.ends_with(".service") {
        return Err("give a service's full name, such as rke2-agent.service".to_owned());
    }
    unit::check_name(name).map(|()| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> (Settings, String) {
        let mut found = Diagnostics::default();
        (
            Settings::parse("config.yaml", text.as_bytes(), &mut found),
            found.summary(),
        )
    }

    #[test]
    fn settings_are_read_and_the_rest_keep_their_defaults() {
        let (settings, faults) =
            parse("role: gpu\nsettleTime: 1m30s\ndrift: report\nunattendedDisruption: yes\n");
        assert_eq!(faults, "");
        assert_eq!(
            (settings.role.as_deref(), settings.settle_time.as_secs()),
            (Some("gpu"), 90)
        );
        assert!(
            !settings.repairs_drift
                && settings.unattended_disruption
                && settings.source == Source::Directory
        );
        assert_eq!(parse("# nothing\n").1, "");
    }

    #[test]
    fn the_nodes_own_file_wins_over_the_objects() {
        let (mut settings, _) = parse("settleTime: 1.5s\npublishLogs: false\n");
        let given = "settleTime: 1m\npublishLogs: true\ntrialPod: false\nhistoryLimit: 3\n";
        settings.inherit(&parse(given).0.own);
        assert_eq!(settings.settle_time, Duration::from_millis(1500));
        assert!(!settings.publish_logs && !settings.trial_pod);
        assert_eq!(settings.history_limit, 3);

        settings.inherit(&SettingValues::new());
        assert!(settings.trial_pod && settings.history_limit == 20);
    }

    #[test]
    fn other_settings_can_only_add_to_the_gate() {
        let other = "settleTime: 0s\ntrialPod: false\nstartTimeout: 5m\npublishLogs: true\n";
        let mut settings = Settings::default();
        settings.keep_gate_of(&parse(other).0.own);
        let seconds = [settings.settle_time, settings.start_timeout].map(|time| time.as_secs());
        assert_eq!(seconds, [10, 300]);
        assert!(settings.trial_pod && !settings.publish_logs);
    }

    #[test]
    fn every_fault_is_named_with_its_place() {
        let (_, faults) =
            parse("setleTime: 1s\ndrift: fix\nstartTimeout: 0s\nextraKubeletKeys: [clusterdns]\n");
        for expected in [
            "config.yaml:1:1",
            "settleTime",
            "config.yaml:2:8",
            "config.yaml:3:15",
            "config.yaml:4:20",
        ] {
            assert!(faults.contains(expected), "{expected} is not in: {faults}");
        }
    }
}
