//! The parts of systemd's and logind's D-Bus interfaces that mcfgd uses.

use zbus::{OwnedObjectPath, Result, Variant, proxy};

/// What was done, the link, and its target.
type LinkChange = (String, String, String);

#[proxy(
    interface = "org.freedesktop.systemd1.Manager",
    default_service = "org.freedesktop.systemd1",
    default_path = "/org/freedesktop/systemd1"
)]
pub trait Manager {
    fn subscribe(&self) -> Result<()>;
    fn reload(&self) -> Result<()>;
    fn load_unit(&self, name: &str) -> Result<OwnedObjectPath>;
    #[zbus(name = "GetUnitByPID")]
    fn get_unit_by_pid(&self, pid: u32) -> Result<OwnedObjectPath>;
    fn ref_unit(&self, name: &str) -> Result<()>;
    fn unref_unit(&self, name: &str) -> Result<()>;
    fn reset_failed_unit(&self, name: &str) -> Result<()>;
    fn restart_unit(&self, name: &str, mode: &str) -> Result<OwnedObjectPath>;
    fn reload_unit(&self, name: &str, mode: &str) -> Result<OwnedObjectPath>;
    fn stop_unit(&self, name: &str, mode: &str) -> Result<OwnedObjectPath>;
    fn enable_unit_files(
        &self,
        names: &[&str],
        runtime: bool,
        force: bool,
    ) -> Result<(bool, Vec<LinkChange>)>;
    fn disable_unit_files(&self, names: &[&str], runtime: bool) -> Result<Vec<LinkChange>>;
    fn list_units_by_patterns(&self, states: &[&str], patterns: &[&str])
    -> Result<Vec<ListedUnit>>;
    fn start_transient_unit(
        &self,
        name: &str,
        mode: &str,
        properties: &[(&str, Variant<'_>)],
        others: &[(&str, &[(&str, Variant<'_>)])],
    ) -> Result<OwnedObjectPath>;

    #[zbus(signal)]
    fn job_removed(
        &self,
        id: u32,
        job: OwnedObjectPath,
        unit: String,
        result: String,
    ) -> Result<()>;
}

#[proxy(
    interface = "org.freedesktop.login1.Manager",
    default_service = "org.freedesktop.login1",
    default_path = "/org/freedesktop/login1"
)]
pub trait Login {
    fn reboot(&self, interactive: bool) -> Result<()>;
    fn list_inhibitors(&self) -> Result<Vec<Inhibitor>>;
}

#[derive(serde::Deserialize, zbus::Type)]
pub struct Inhibitor {
    /// A list such as `shutdown:sleep`.
    pub what: String,
    pub who: String,
    pub why: String,
    pub mode: String,
    _user: u32,
    _process: u32,
}

#[derive(serde::Deserialize, zbus::Type)]
pub struct ListedUnit {
    pub name: String,
    _description: String,
    _load_state: String,
    _active_state: String,
    _sub_state: String,
    _follows: String,
    _path: OwnedObjectPath,
    _job: u32,
    _job_type: String,
    _job_path: OwnedObjectPath,
}
