//! The files of the operating system.

use super::{CA, Case, at};

#[test]
fn sysctl() {
    at("/etc/sysctl.d/50-a.conf")
        .accepts(&[
            "; a\n  # b\n\nvm.max_map_count=262144\r\nnet/ipv4/ip_forward = 1",
            "net.ipv4.conf.lxc*.rp_filter = 0\n-net.ipv4.conf.all.rp_filter\n-other.key = 1",
            "kernel.core_pattern = |/bin/false %p a=b\nnet.ipv4.ip_local_reserved_ports =",
            "net.ipv4.ip_local_port_range = 1024\t65535\nnet.ipv4.conf.eth0/100.rp_filter = 2\nfs.file-max = 0x10",
            "# a\u{a0}b\nvm.swappiness = 1 # very\u{a0}low\nnet.ipv4.tcp_rmem = 1 2 3\t; bytes",
            "net.ipv6.conf.all.forwarding = 0\nnet.ipv6.conf.all.disable_ipv6 = 1",
        ])
        .refuses(&[
            ("\nvm.max_map_count 262144", "50-a.conf:2:1"),
            ("vm.max_map_count: 1", "cannot read"),
            ("sysctl -w vm.swappiness=1", "cannot read"),
            ("[net]", "cannot read"),
            ("net.ipv4.ip_forward = true", "only integers"),
            ("fs.file-max = 1M", "only integers"),
            ("vm.swappiness =", "only integers"),
            ("net.ipv4.tcp_rmem = \"1 2 3\"", "no quotes"),
            ("net.ipv4.ip_forward = 0", "forward no traffic"),
            ("net.ipv4.ip_forward = 0 # off", "forward no traffic"),
            ("vm.swappiness\u{a0}= 1", "no-break space (U+00A0)"),
            ("net.ipv4.tcp_rmem = 1\u{a0}2 3", "no-break space"),
            ("\u{a0}# a", "no-break space"),
            ("vm.\u{200b}swappiness = 1", "invisible character (U+200B)"),
        ])
        .warns(&[
            ("net/bridge/bridge-nf-call-iptables=0", "Services"),
            ("vm.overcommit_memory = 2", "protectKernelDefaults"),
            ("net.ipv4.ip_foward = 1", "did you mean `net.ipv4.ip_forward`?"),
            ("ipv4.tcp_syncookies = 1", "unlikely"),
            ("kernel.hostname = a # ours", "line of its own"),
            ("net.ipv6.conf.all.forwarding = 0", "no IPv6 traffic"),
        ]);
}

#[test]
fn a_later_sysctl_file_overrides() {
    let others = &[
        ("/usr/lib/sysctl.d/10-early.conf", "vm.swappiness = 2"),
        (
            "/usr/lib/sysctl.d/60-late.conf",
            "vm/max_map_count = 0x10\nfs.file-max = 1",
        ),
        ("/usr/lib/sysctl.d/70-hidden.conf", "vm.swappiness = 3"),
        ("/etc/sysctl.d/70-hidden.conf", ""),
    ];
    Case {
        others,
        ..at("/etc/sysctl.d/50-a.conf")
    }
    .accepts(&["vm.swappiness = 1\nvm.max_map_count = 16"])
    .warns(&[(
        "fs.file-max = 2",
        "/usr/lib/sysctl.d/60-late.conf is read later",
    )]);
}

#[test]
fn modules() {
    at("/etc/modules-load.d/a.conf")
        .accepts(&["# a\n; b\nbr_netfilter\r\n  nvme-tcp \nfs-xfs"])
        .refuses(&[
            ("overlay br_netfilter", "one module's name on each line"),
            ("bonding mode=1", "/etc/modprobe.d"),
            ("overlay # for containerd", "line of its own"),
            ("overlay.ko", "without .ko"),
        ]);
    at("/etc/modprobe.d/a.conf")
        .accepts(&["blacklist a\noptions b \\\n  c=1\ninstall d /bin/true"])
        .warns(&[
            ("option a b=1", "did you mean `options`?"),
            ("overlay", "modules-load.d"),
        ]);
}

#[test]
fn fstab() {
    let fstab = at("/etc/fstab");
    fstab
        .accepts(&[
            "# a\nUUID=1 / ext4 defaults 0 1 # root\n/swap none swap sw\n/dev/b swap swap defaults 0 0",
            "proc /proc proc\nhost:/a\t/mnt/a\\040b nfs4 ro,_netdev,x-systemd.automount 0\n/a /b none bind",
        ])
        .refuses(&[
            ("/dev/a /data", "fewer than three"),
            ("/dev/a /data ext4 defaults, nofail 0 0", "not a number"),
            ("/dev/a /my data ext4 defaults 0 0", "not a number"),
            ("/dev/a data ext4 defaults 0 0", "absolute"),
            ("/dev/a /data defaults 0 0", "in place of the type"),
            ("UUID= /data ext4 defaults 0 0", "empty"),
        ])
        .warns(&[
            ("/dev/a /a ext4 default 0 0", "did you mean `defaults`?"),
            ("/dev/a /a ext4\n/dev/b /a/ ext4", "fstab:2:1"),
        ]);
    Case {
        is_live: true,
        others: &[("/dev/disk/by-label/a", "")],
        ..fstab
    }
    .accepts(&["LABEL=a /a ext4\n/dev/b /b ext4 nofail\ntmpfs /c tmpfs"])
    .warns(&[("LABEL=b /b ext4", "no device `LABEL=b`")]);
}

#[test]
fn systemd_conf() {
    at("/etc/systemd/journald.conf.d/a.conf")
        .accepts(&["", "\u{feff}[Journal]\r\nSystemMaxUse=1.5G\r\nMaxRetentionSec=1month\nCompress=1K\nStorage=\n"])
        .refuses(&[
            ("SystemMaxUse=1G", "in no section"),
            ("[Journald]\nSystemMaxUse=1G", "ignores the section"),
            ("[Journal\n", "rest of the file"),
            ("[Journal]\nSystemMaxUse 1G", "not an assignment"),
        ])
        .warns(&[
            ("[Journal]\nSystemMaxUsage=1G", "did you mean SystemMaxUse=?"),
            ("[Journal]\nSystemMaxUse=1Gi", "a.conf:2:1: SystemMaxUse= is ignored"),
            ("[Journal]\nStorage=disk", "persistent"),
        ]);
    at("/etc/systemd/system.conf.d/a.conf")
        .accepts(&["[Manager]\nDefaultLimitNOFILE=1024:524288\nDefaultEnvironment=\"A=b c\" D=e"])
        .refuses(&[("[Service]\nLimitNOFILE=1", "[Manager]")]);
    at("/etc/systemd/journald@a.conf")
        .warns(&[("[Journal]\nstorage=auto", "did you mean Storage=?")]);
    at("/etc/systemd/of-a-newer-release.conf").accepts(&["[Anything]\nA=b"]);
}

#[test]
fn certificates() {
    let without_line = |number| {
        let lines = CA.split_inclusive('\n').enumerate();
        String::from_iter(lines.filter(|(at, _)| *at != number).map(|(_, line)| line))
    };
    let key = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n";
    let trusted = at("/usr/local/share/ca-certificates/a.crt");
    trusted
        .accepts(&[
            CA,
            CA.trim_end(),
            &CA.replace('\n', "\r\n"),
            &format!("# Our CA\n{CA}\nsubject=a\n{CA}"),
        ])
        .refuses(&[
            ("-----BEGIN CERTIFICATE-----\nMIIB\n", "no END line"),
            (&without_line(2), "cut short"),
            (&format!("{CA}{}", without_line(1)), "cut short"),
            (&CA.replacen("MII", "M!I", 1), "damaged"),
            (&CA.replace('\n', "\n  ").repeat(2), "stand alone"),
            (&CA.replace('\n', " "), "stand alone"),
            (&CA.trim_end().repeat(2), "stand alone"),
            ("LS0tLS1CRUdJTg==", "encoded twice"),
            (key, "no certificate"),
        ])
        .warns(&[("", "empty"), (&format!("{CA}{key}"), "private key")]);
    Case {
        year: 2200,
        ..trusted
    }
    .warns(&[(CA, "expired on 21")]);
    let old_and_new = format!("{CA}{}", include_str!("later-ca.pem"));
    Case {
        year: 2200,
        ..trusted
    }
    .accepts(&[&old_and_new]);
    at("/etc/pki/ca-trust/source/anchors/a")
        .warns(&[(&CA.trim_end().repeat(2), "p11-kit reads that")]);
    at("/etc/containerd/certs.d/a/client.pem").accepts(&[key, &format!("{CA}{key}")]);

    let der = pem::parse(CA).unwrap().into_contents();
    assert_eq!(at("/etc/pki/ca-trust/source/anchors/a").findings(&der), []);
    assert!(trusted.findings(&der)[0].message.contains("DER"));
}

#[test]
fn names_that_the_reader_skips() {
    for path in [
        "/etc/sysctl.d/90-a",
        "/etc/sysctl.d/.90-a.conf",
        "/etc/sysctl.d/sub/90-a.conf",
        "/etc/modules-load.d/a.CONF",
        "/etc/sudoers.d/ops.conf",
        "/etc/ssh/sshd_config.d/a",
        "/etc/udev/rules.d/a.rule",
        "/etc/systemd/journald.conf.d/a.cfg",
        "/usr/local/share/ca-certificates/a.pem",
        "/etc/containerd/certs.d/hosts.toml",
        "/etc/containerd/certs.d/quay.io/host.toml",
        "/etc/containers/registries.conf.d/a.toml",
    ] {
        at(path).warns(&[("", "skips")]);
    }
    for path in [
        "/etc/sysctl.d/README.sysctl",
        "/etc/sudoers.d/10-ops",
        "/etc/sysctl.dd/a",
        "/etc/motd",
    ] {
        at(path).accepts(&[""]);
    }
}

#[test]
fn scripts() {
    let plain = at("/usr/local/bin/a");
    plain.accepts(&["#!/bin/sh\r\n"]);
    Case {
        mode: 0o755,
        ..plain
    }
    .accepts(&["#!/bin/sh\necho '\r'\r\n", "\x7fELF\r\n", ""])
    .warns(&[
        ("#!/bin/sh\r\n", "CRLF"),
        ("\u{feff}#!/bin/sh\n", "byte order mark"),
        ("\n#!/bin/sh\n", "very start"),
    ]);
}

#[test]
fn accounts() {
    let root = "root:x:0:0:root:/root:/bin/sh\n";
    let passwd = at("/etc/passwd");
    passwd
        .accepts(&[root, &format!("# a\n\nops:x:1000:1000:::\n{root}+::::::\n")])
        .refuses(&[
            ("", "no entry for root"),
            ("ops:x:1000:1000::/home/ops:/bin/sh\n", "`append`"),
            ("root:x:1:0::/root:/bin/sh\n", "no entry for root"),
            (&root.replace('\n', "\r\n"), "CRLF"),
        ])
        .warns(&[(&format!("{root}ops:x:1000\n"), "passwd:2:1")]);
    let original = format!("{root}sshd:x:99:99:::\n");
    Case {
        original: Some(&original),
        ..passwd
    }
    .warns(&[(root, "lose these accounts: `sshd`")]);
    at("/etc/group")
        .accepts(&["root:x:0:\n"])
        .warns(&[("ops:x:1:\n", "no entry for root")]);
    at("/etc/shadow").accepts(&["root:*:19000:0:99999:7:::\n"]);
}

#[test]
fn sudoers() {
    let sudoers = at("/etc/sudoers.d/ops");
    sudoers
        .accepts(&[
            "Defaults:ops !requiretty\n#includedir /a\n@includedir /b\n%ops ALL = (ALL:ALL) NOPASSWD : ALL",
            "Cmnd_Alias A = /bin/a, \\\n  /bin/b\nops ALL=A",
        ])
        .refuses(&[
            ("ops ALL NOPASSWD: ALL", "no `=`"),
            ("ops ALL=(ALL NOPASSWD: ALL", "never closed"),
            ("ops ALL=(ALL) NOPASSWD ALL", "no colon"),
            ("ops ALL=(ALL)", "no command"),
        ]);
    Case {
        mode: 0o666,
        ..sudoers
    }
    .refuses(&[("", "0440")]);
}
