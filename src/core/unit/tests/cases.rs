//! What systemd does with these files. The unit tests hold mcfgd to it, and the lab holds it to real systemd.

/// Paths and contents. Contents that start with `-> ` make a link.
pub type Files = &'static [(&'static str, &'static str)];

/// The lines after `[Service]`, the contents of /etc/case/a.env, and the arguments that `show` then gets.
#[rustfmt::skip]
pub const COMMANDS: &[(&str, &str, &[&str])] = &[
    (r#"ExecStart=/bin/show a  "b c" 'd "e"' f"g h"i """#, "", &["a", "b c", "d \"e\"", "fg hi", ""]),
    (r"ExecStart=/bin/show \x41\101\u00e9\s '\t' \d a\ b \; ;x", "", &["AAé ", "\t", r"\d", r"a\ b", ";", ";x"]),
    ("ExecStart=/bin/show a\\\n# comment\n  ; comment\n\tb \\\n\nUser=root", "", &["a", "b"]),
    ("  ExecStart = /bin/show a # b\r\n", "", &["a", "#", "b"]),
    ("ExecStart=/bin/show a\\\\\nUser=root", "", &["a\\"]),
    ("ExecStart=/bin/show a \\", "", &["a"]),
    ("ExecStart=/bin/false\nExecStart=\nExecStart=-+show a ;", "", &["a"]),
    ("ExecStart=@!!/bin/show zero one", "", &["one"]),
    ("Environment=A=1\nExecStart=:/bin/show $A ${A} $$ %p", "", &["$A", "${A}", "$$", "case"]),
    ("Environment=\"A=1 2\" B=\nExecStart=/bin/show $A ${A} \"$A\" $B ${B} $C x$A x${A}y", "", &["1", "2", "1 2", "1", "2", "", "x$A", "x1 2y"]),
    ("Environment=A=1\nExecStart=/bin/show $$A $$$$ a$ $ $A/b ${A ${A:-x} ${C:-${A}}", "", &["$A", "$$", "a$", "${A", "${A:-x}", "${C:-1}"]),
    (r#"Environment="A=a 'b c' d\\ e \"f" B=${A}
ExecStart=/bin/show $A $B"#, "", &["a", "b c", "d e", "f", "${A}"]),
    ("Environment=A=1 B=2\nEnvironment=\nEnvironment=B=3 junk 1X=2 C=4 \"D=5\nExecStart=/bin/show $A $B $C $D", "", &["3", "4"]),
    ("Environment=A=1 B=\\d C=3\nEnvironment=D=%z E=%p\nExecStart=/bin/show $A $B $C $D $E", "", &["1", "case"]),
    ("Environment=A=1 B=2 C=3\nUnsetEnvironment=A B=9 C=3\nExecStart=/bin/show $A $B $C", "", &["2"]),
    ("ExecStart=/bin/show %n %N %% %- %t %S %E %u %i. 5%", "", &["case.service", "case", "%", "%-", "/run", "/var/lib", "/etc", "root", ".", "5%"]),
    ("EnvironmentFile=/etc/case/a.env\nEnvironment=A=unit B=unit\nExecStart=/bin/show $A $B", "A=file", &["file", "unit"]),
    ("EnvironmentFile=/etc/case/a.env\nEnvironmentFile=\nEnvironmentFile=-/none\nEnvironmentFile=a.env\nExecStart=/bin/show $A", "A=1", &[]),
    ("EnvironmentFile=/etc/c?se/[!b-z]*.e*v\nExecStart=/bin/show $A", "A=1", &["1"]),
    (FROM_FILE, " A = 1 2  \r\n#B=1\n;B=2\nexport B=3\nC", &["1 2", "", ""]),
    (FROM_FILE, "A=\"a\n b\\\"\\$\\n\\\nc\"\nB='a\\'\nC=x\\\ny\\ \n", &["a\n b\"$\\nc", "a\\", "xy "]),
    (FROM_FILE, "A=\"a\" 'b' c \"d\" # e\nB=$A %n\nC=\"open", &["abc \"d\" # e", "$A %n", "open"]),
    (FROM_FILE, "\u{feff}A=1\nB=1\nB=\n=C=1", &["", "", ""]),
];
const FROM_FILE: &str = "EnvironmentFile=/etc/case/a.env\nExecStart=/bin/show ${A} ${B} ${C}";

const UNIT: &str = "[Service]\nExecStart=/bin/true\n";
const INSTALLABLE: &str =
    "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=a.target\nAlias=other.service\n";

/// A unit, files, and those of them that make it up, in order.
#[rustfmt::skip]
pub const ORDERS: &[(&str, Files, &[&str])] = &[
    ("case.service", &[
        ("/usr/local/lib/systemd/system/case.service", UNIT),
        ("/run/systemd/system/case.service", UNIT),
        ("/usr/local/lib/systemd/system/case.service.d/10.conf", ""),
        ("/usr/local/lib/systemd/system/case.service.d/30.conf", ""),
        ("/usr/local/lib/systemd/system/case.service.d/40.conf", ""),
        ("/etc/systemd/system/case.service.d/9.conf", ""),
        ("/etc/systemd/system/case.service.d/30.conf", "-> /dev/null"),
        ("/etc/systemd/system/case.service.d/.hidden.conf", ""),
        ("/etc/systemd/system/case.service.d/20.txt", ""),
        ("/etc/systemd/system/case.service.d/deep/20.conf", ""),
        ("/etc/systemd/system/service.d/20.conf", ""),
        ("/etc/systemd/system/service.d/40.conf", ""),
    ], &[
        "/run/systemd/system/case.service",
        "/usr/local/lib/systemd/system/case.service.d/10.conf",
        "/etc/systemd/system/service.d/20.conf",
        "/etc/systemd/system/case.service.d/30.conf",
        "/usr/local/lib/systemd/system/case.service.d/40.conf",
        "/etc/systemd/system/case.service.d/9.conf",
    ]),
    ("a-b-c@x.service", &[
        ("/etc/systemd/system/a-b-c@.service", UNIT),
        ("/etc/systemd/system/a-b-c@x.service.d/1.conf", ""),
        ("/etc/systemd/system/a-b-c@.service.d/1.conf", ""),
        ("/etc/systemd/system/a-b-c@y.service.d/2.conf", ""),
        ("/run/systemd/system/a-b-c@x.service.d/3.conf", ""),
        ("/etc/systemd/system/a-.service.d/3.conf", ""),
        ("/etc/systemd/system/a-.service.d/4.conf", ""),
        ("/etc/systemd/system/a-b-.service.d/4.conf", ""),
        ("/etc/systemd/system/a-@.service.d/5.conf", ""),
    ], &[
        "/etc/systemd/system/a-b-c@.service",
        "/etc/systemd/system/a-b-c@x.service.d/1.conf",
        "/etc/systemd/system/a-.service.d/3.conf",
        "/etc/systemd/system/a-b-.service.d/4.conf",
        "/etc/systemd/system/a-@.service.d/5.conf",
    ]),
    ("alias.service", &[
        ("/run/systemd/system/case.service", UNIT),
        ("/etc/systemd/system/alias.service", "-> /usr/lib/systemd/system/case.service"),
        ("/etc/systemd/system/other.service", "-> alias.service"),
        ("/run/systemd/system/case.service.d/1.conf", ""),
        ("/etc/systemd/system/alias.service.d/1.conf", ""),
        ("/etc/systemd/system/other.service.d/2.conf", ""),
    ], &[
        "/run/systemd/system/case.service",
        "/run/systemd/system/case.service.d/1.conf",
        "/etc/systemd/system/other.service.d/2.conf",
    ]),
    ("case.service", &[
        ("/etc/case/linked", UNIT),
        ("/etc/systemd/system/case.service", "-> ../../case/linked"),
        ("/etc/systemd/system/case.service.d/1.conf", ""),
    ], &["/etc/systemd/system/case.service", "/etc/systemd/system/case.service.d/1.conf"]),
];

/// Files, and what `systemctl is-enabled case.service` says.
#[rustfmt::skip]
pub const INSTALL_STATES: &[(Files, &str)] = &[
    (&[(VENDOR, UNIT)], "static"),
    (&[(VENDOR, INSTALLABLE)], "disabled"),
    (&[(VENDOR, INSTALLABLE), ("/etc/systemd/system/b.target.wants/case.service", TO_VENDOR)], "enabled"),
    (&[(VENDOR, INSTALLABLE), ("/etc/systemd/system/other.service", TO_VENDOR)], "enabled"),
    (&[(VENDOR, INSTALLABLE), ("/usr/local/lib/systemd/system/a.target.wants/case.service", TO_VENDOR)], "disabled"),
    (&[(VENDOR, INSTALLABLE), ("/etc/systemd/system/case.service", "-> /dev/null")], "masked"),
    (&[(VENDOR, INSTALLABLE), ("/etc/systemd/system/case.service", "")], "masked"),
];
const VENDOR: &str = "/usr/local/lib/systemd/system/case.service";
const TO_VENDOR: &str = "-> /usr/local/lib/systemd/system/case.service";

/// The unit that the drop-ins below are for.
pub const PLAIN_UNIT: &str = UNIT;

/// Drop-ins that systemd takes without a word.
pub const SOUND: &[&str] = &[
    "",
    "\u{feff}[Service]\r\n  Restart = on-failure\r\n; comment\r\nX-Mine=1\r\n[X-Tool]\nany thing",
    "[Unit]\nAfter=a.service b@%i.socket\nAssertPathExists=!/a\nStartLimitIntervalSec=0\nDescription=it's",
    "[Service]\nRestartSec=1min 30s\nTimeoutSec=infinity\nWatchdogSec=.5\nTimeoutStopSec=1.5 h2ms\nStartLimitInterval=0",
    "[Service]\nLimitNOFILE=1024:infinity\nLimitNPROC=0x10\nLimitMEMLOCK=64M:1G\nTasksMax=15%\nUMask=027\nNice=-5",
    "[Service]\nMemoryMax=1.5G\nMemoryHigh=1G 512M\nMemoryLow=10.5%\nMemoryMin=\nCPUQuota=150%\nOOMScoreAdjust=+999",
    "[Service]\nPrivateTmp=TRUE\nProtectSystem=strict\nProtectHome=off\nKillMode=mixed\nDelegate=cpu",
    "[Service]\nEnvironment=A=1 \"B=a b\" 'C=\"' D=100%%\nEnvironmentFile=-%E/a\nExecStartPre=-true ; /bin/true 'a b'",
    "[Service]\nExecStart=\nExecStart=/bin/true \\\n# why\n  --flag",
    "[Service]\nType=oneshot\nExecStart=/bin/true",
    "[Service]\nExecStart=\nRemainAfterExit=yes\nExecStop=/bin/true",
];

/// Drop-ins that systemd complains of, with the line at fault and a part of mcfgd's error.
pub const FAULTY: &[(&str, u32, &str)] = &[
    ("[Service\nRestart=no", 1, "does not end in `]`"),
    ("[Service] # why\nRestart=no", 1, "does not end in `]`"),
    ("Restart=no\nNice=1", 1, "before the first section"),
    (
        "\u{feff}# comment\n[Service]",
        1,
        "before the first section",
    ),
    ("[service]\nRestart=no", 1, "did you mean [Service]?"),
    ("[Timer]\nOnBootSec=1", 1, "no service unit has"),
    (
        "[Service]\nExecStartPre=/bin/true\n  --hunter2",
        3,
        "no assignment",
    ),
    (
        "[Service]\nExecStartPre=/bin/true\n  --hunter2=1",
        3,
        "no key is spelt like this",
    ),
    ("[Service]\nHTTP_PROXY=hunter2", 2, "Environment="),
    ("[Service]\n=hunter2", 2, "no assignment"),
    ("[Service]\nAfter=a.service", 2, "move it to [Unit]"),
    ("[Service]\nStartLimitIntervalSec=0", 2, "move it to [Unit]"),
    ("[Service]\nOnCalendar=daily", 2, "no such key"),
    (
        "[Service]\nEnviroment=A=hunter2",
        2,
        "did you mean Environment=?",
    ),
    ("[Service]\nLimitNofile=1", 2, "did you mean LimitNOFILE=?"),
    (
        "[Service]\nTimeoutStart=1",
        2,
        "did you mean TimeoutStartSec=?",
    ),
    ("[Service]\nEnvironment=A=a hunter2", 2, "not NAME=value"),
    ("[Service]\nEnvironment=\"A=hunter2", 2, "never closed"),
    ("[Service]\nEnvironment=A=hunter2\\d", 2, "backslash"),
    ("[Service]\nEnvironment=A=hunter2%40", 2, "%%"),
    ("[Service]\nEnvironmentFile=-hunter2", 2, "not absolute"),
    ("[Service]\nEnvironmentFile=\"/hunter2\"", 2, "not absolute"),
    (
        "[Service]\nExecStartPre=/bin/true 'hunter2",
        2,
        "never closed",
    ),
    ("[Service]\nExecStartPre=bin/hunter2", 2, "absolute path"),
    ("[Service]\nExecStartPre=@/bin/true", 2, "argv[0]"),
    ("[Service]\nRestart=yes", 2, "on-failure"),
    (
        "[Service]\nRestart=always # hunter2",
        2,
        "a line of its own",
    ),
    ("[Service]\nType=Simple", 2, "oneshot"),
    ("[Service]\nNoNewPrivileges=hunter2", 2, "yes or no"),
    ("[Service]\nRestartSec=5 secs", 2, "a time"),
    ("[Service]\nRestartSec=-1", 2, "a time"),
    ("[Service]\nLimitNOFILE=unlimited", 2, "infinity"),
    ("[Service]\nLimitNOFILE=2:1", 2, "lower first"),
    ("[Service]\nLimitMEMLOCK=64m", 2, "a size"),
    ("[Service]\nMemoryMax=2Gi", 2, "a size"),
    ("[Service]\nMemoryMax=2GB", 2, "a size"),
    ("[Service]\nCPUQuota=50", 2, "percentage"),
    ("[Service]\nTasksMax=1k", 2, "whole number"),
    ("[Service]\nOOMScoreAdjust=-1001", 2, "from -1000 to 1000"),
    ("[Service]\nUMask=0088", 2, "octal"),
    ("[Unit]\n\nAfter=containerd", 3, "unit names"),
    ("[Unit]\nDescription=\u{fffe}", 2, "UTF-8"),
];

/// Drop-ins, each sound by itself, with which systemd does not load the unit; and a part of mcfgd's error.
pub const UNLOADABLE: &[(&str, &str)] = &[
    (
        "[Service]\nExecStart=/bin/false",
        "more than one ExecStart=",
    ),
    (
        "[Service]\nExecStart=\nExecStart=/bin/true ; /bin/true",
        "more than one ExecStart=",
    ),
    ("[Service]\nExecStart=", "no ExecStart= left"),
    (
        "[Service]\nExecStart=\nExecStop=/bin/true",
        "no ExecStart= left",
    ),
    ("[Service]\nType=oneshot\nRestart=always", "cannot restart"),
    ("[Service]\nType=oneshot\nExitType=cgroup", "ExitType"),
    ("[Service]\nType=dbus", "BusName"),
    ("[Service]\nPAMName=login\nKillMode=process", "KillMode"),
];
