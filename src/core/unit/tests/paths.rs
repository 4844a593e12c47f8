use super::{path, tree};
use crate::{
    base::{Kind, Overlay},
    unit::{PathRole, SearchPaths},
};

fn host() -> Overlay<'static> {
    tree(&[
        ("/lib", "-> usr/lib"),
        ("/usr/local", "-> ../var/usrlocal"),
        ("/etc/init.d", "-> rc.d/init.d"),
        (
            "/etc/systemd/system/linked.service",
            "-> /opt/app/current/app.service",
        ),
        ("/opt/app/current", "-> v1"),
        ("/opt/app/v1/app.service", "[Service]"),
        ("/etc/systemd/system/masked.service", "-> /dev/null"),
        ("/etc/systemd/system/moved.service.d", "-> /var/drop-ins"),
        ("/etc/systemd/system/moved.target.wants", "-> /var/wants"),
        (
            "/etc/systemd/system/a.service.d/linked.conf",
            "-> /etc/shared.ini",
        ),
    ])
}

#[test]
fn no_route_to_a_unit_is_open() {
    let paths = SearchPaths::resolve(&host());
    let link = Kind::Link("/elsewhere".into());
    let refused = |name: &str, kind: &Kind| {
        assert!(
            matches!(paths.classify(&path(name), kind), PathRole::Forbidden(_)),
            "{name} as {kind:?}"
        );
    };
    let whatever_its_kind =
        "/etc/systemd/system/a.service /lib/systemd/system/a@.timer /run/systemd/system.control/a.slice
        /var/usrlocal/lib/systemd/system/a.service /etc/systemd/system.attached/a.service /etc/systemd/user/a.service
        /etc/systemd/system/a.target.wants/a.service /etc/systemd/system/a.target.upholds /var/wants/a.service
        /run/systemd/transient/a.service.d/a.conf /run/systemd/generator.late/a /etc/systemd/system-generators/a
        /usr/lib/systemd/user-environment-generators/a /etc/systemd/system-preset/a.preset /etc/rc.d/init.d/a
        /etc/rc3.d/S01a /etc/containers/systemd/a.container /var/home/core/.config/systemd/user/a.service
        /root/.local/share/systemd/user/a.target.requires/a.service /run/user/1000/systemd/user/a.service
        /opt/app/v1/app.service /opt/app/current /lib /usr/local /etc/systemd/system/moved.service.d
        /etc/systemd/system/a.service.d/a.env /etc/systemd/system/a.service.d/.a.conf /var/drop-ins/a
        /etc/systemd/system/a.service.d/deep/a.conf /etc/systemd/system/kubelet.d/a.conf";
    for name in whatever_its_kind.split_whitespace() {
        [&Kind::File, &Kind::Folder, &link]
            .iter()
            .for_each(|kind| refused(name, kind));
    }
    let unless_a_folder = "/etc /etc/systemd /etc/systemd/system /run/systemd/system.control /var/usrlocal/lib /opt/app
        /etc/systemd/system/a.service.d /etc/systemd/system-generators /root/.config /home/a/.config/systemd/user
        /run/user/0 /var/drop-ins";
    for name in unless_a_folder.split_whitespace() {
        [&Kind::File, &link]
            .iter()
            .for_each(|kind| refused(name, kind));
        assert_eq!(
            paths.classify(&path(name), &Kind::Folder),
            PathRole::Other,
            "{name}"
        );
    }
}

#[test]
fn drop_ins_are_known_wherever_they_lie() {
    let paths = SearchPaths::resolve(&host());
    for (name, unit) in [
        (
            "/etc/systemd/system/kubelet.service.d/10.conf",
            "kubelet.service",
        ),
        ("/run/systemd/system/a-@.socket.d/a.conf", "a-@.socket"),
        ("/etc/systemd/system/service.d/a.conf", "service"),
        ("/var/drop-ins/a.conf", "moved.service"),
        ("/etc/shared.ini", "a.service"),
        ("/etc/systemd/system/a.service.d/linked.conf", "a.service"),
    ] {
        assert_eq!(
            paths.classify(&path(name), &Kind::File),
            PathRole::DropIn { unit: unit.into() },
            "{name}"
        );
    }
}

#[test]
fn other_paths_are_free() {
    let paths = SearchPaths::resolve(&host());
    let names = "/etc/systemd/system.conf.d/a.conf /etc/systemd/journald.conf /etc/systemd/system/notes.txt
        /etc/systemd/network/a.link /etc/avahi/services/a.service /opt/app/v1/config /root/.config/a /etc/rc.d/a";
    for name in names.split_whitespace() {
        assert_eq!(
            paths.classify(&path(name), &Kind::File),
            PathRole::Other,
            "{name}"
        );
    }
}

#[test]
fn a_linked_unit_is_found_at_its_physical_path() {
    assert_eq!(
        Vec::from_iter(SearchPaths::resolve(&host()).linked_unit_files()),
        [&path("/opt/app/v1/app.service")]
    );
}
