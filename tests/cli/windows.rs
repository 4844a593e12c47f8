//! `maintenanceWindows` in a node's settings.

use std::{fs, process::Command};

use jiff::{SignedDuration, Timestamp};

use crate::support::*;

/// Gives the host one window, from and until so many hours from now.
fn set_window(host: &Host, from: i64, until: i64) {
    let time = |hours| {
        let at = Timestamp::now() + SignedDuration::from_hours(hours);
        at.in_tz("Asia/Kathmandu")
            .unwrap()
            .strftime("%H:%M")
            .to_string()
    };
    let window = format!(
        "{{start: {}, end: {}, timeZone: asia/kathmandu}}",
        time(from),
        time(until)
    );
    host.write(
        "/etc/mcfgd/config.yaml",
        format!("unattendedDisruption: true\nmaintenanceWindows: [{window}]\n"),
    );
}

fn rebooting(text: &str) -> String {
    config("a", [file("/etc/a", text)]) + &policy("a", &[("/etc/a", "Reboot")])
}

#[test]
fn only_a_disruptive_change_waits_for_a_window_and_never_a_rollback() {
    let host = Host::new();
    set_window(&host, -1, 1);
    host.apply(rebooting("1")).exits(0);
    host.apply(rebooting("2")).exits(0);

    set_window(&host, 2, 3);
    host.apply(rebooting("3"))
        .exits(1)
        .says("the next maintenance window opens on")
        .says("Asia/Kathmandu");
    assert_eq!(host.read("/etc/a"), "2");
    host.run("rollback").exits(0);
    assert_eq!(host.read("/etc/a"), "1");
    host.run("rollback 2").exits(0);
    host.apply(config("b", [file("/etc/b", "")])).exits(0);

    host.manifest("c.yaml", config("c", [file("/etc/a", "4")]));
    let status = host.json("status");
    assert_eq!(status["state"], "Working");
    let opens: Timestamp = status["nextWindow"].as_str().unwrap().parse().unwrap();
    assert_eq!(opens.duration_since(Timestamp::now()).as_hours(), 1);
}

#[test]
fn a_zone_that_the_host_lacks_is_known_all_the_same() {
    let host = Host::new();
    let zones = host.outside("zoneinfo");
    fs::create_dir(&zones).unwrap();
    fs::write(zones.join("Nowhere"), "TZif").unwrap();
    set_window(&host, 2, 3);
    let mut command = Command::new(BINARY);
    command.env("TZDIR", zones);
    host.start(command, "apply -f -", rebooting("1"))
        .exits(1)
        .says("opens on");
}

#[test]
fn a_window_with_a_slip_allows_no_change() {
    let host = Host::new();
    host.write(
        "/etc/mcfgd/config.yaml",
        "maintenanceWindows: [{start: 22, end: 4:00}]\n",
    );
    host.apply(rebooting("1"))
        .exits(1)
        .says("config.yaml:1:30")
        .says("is not a time of day");
}
