//! mcfgd's own places on a host, and its settings file.

use std::{net::SocketAddr, time::Duration};

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath, Tree},
    manifest,
    model::Window,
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

const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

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
        let address = |text: &str| {
            text.parse::<SocketAddr>()
                .map_err(|_| "write it as 127.0.0.1:9477".to_owned())
        };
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
        let levels = [("info", LogLevel::Info), ("debug", LogLevel::Debug)];
        set!("logLevel", self.log_level, |field| field
            .one_of(&levels, found));
        set!("settleTime", self.settle_time, |field| wait(
            &field,
            Duration::ZERO,
            found
        ));
        set!("startTimeout", self.start_timeout, |field| wait(
            &field,
            Duration::from_secs(1),
            found
        ));
        set!("bootTimeout", self.boot_timeout, |field| wait(
            &field,
            Duration::from_secs(1),
            found
        ));
        set!("trialPod", self.trial_pod, |field| field.boolean(found));
        set!("drift", self.repairs_drift, |field| field
            .one_of(&[("repair", true), ("report", false)], found));
        set!(
            "unattendedDisruption",
            self.unattended_disruption,
            |field| field.boolean(found)
        );
        set!("maintenanceWindows", self.maintenance_windows, |field| {
            manifest::read_windows(&field, found)
        });
        set!("publishLogs", self.publish_logs, |field| field
            .boolean(found));
        set!("historyLimit", self.history_limit, |field| field
            .number(1000, found)
            .map(|limit| limit as usize));
        set!("metricsAddress", self.metrics_address, |field| checked(
            &field, address, found
        ));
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

fn wait(field: &Field, least: Duration, found: &mut Diagnostics) -> Option<Duration> {
    let wait = field.duration(found)?;
    if (least..=LONGEST_WAIT).contains(&wait) {
        return Some(wait);
    }
    found.push(
        field
            .error("is out of range")
            .help(format!("give from {}s to 24h", least.as_secs())),
    );
    None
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
