//! The keys in the configuration files of systemd's own programs, from all releases between 239 and 258.

use mcfgd_core::unit::ValueKind::{self, *};

pub struct Program {
    /// The configuration is `NAME.conf`, with drop-ins in `NAME.conf.d`.
    pub name: &'static str,
    /// The section that `keys` belong to comes first. The keys of the others are not checked.
    pub sections: &'static [&'static str],
    /// Each row has a kind of value, and the names of the keys that take it.
    pub keys: &'static [(ValueKind, &'static str)],
}

pub const PROGRAMS: [Program; 11] = [
    Program {
        name: "journald",
        sections: &["Journal"],
        keys: JOURNALD,
    },
    Program {
        name: "system",
        sections: &["Manager"],
        keys: MANAGER,
    },
    Program {
        name: "user",
        sections: &["Manager"],
        keys: MANAGER,
    },
    Program {
        name: "logind",
        sections: &["Login"],
        keys: LOGIND,
    },
    Program {
        name: "resolved",
        sections: &["Resolve"],
        keys: RESOLVED,
    },
    Program {
        name: "timesyncd",
        sections: &["Time"],
        keys: TIMESYNCD,
    },
    Program {
        name: "coredump",
        sections: &["Coredump"],
        keys: COREDUMP,
    },
    Program {
        name: "networkd",
        sections: &[
            "Network",
            "DHCP",
            "DHCPv4",
            "DHCPv6",
            "DHCPServer",
            "IPv6AcceptRA",
            "IPv6AddressLabel",
        ],
        keys: NETWORKD,
    },
    Program {
        name: "sleep",
        sections: &["Sleep"],
        keys: SLEEP,
    },
    Program {
        name: "pstore",
        sections: &["PStore"],
        keys: &[(Any, "Storage"), (Boolean, "Unlink")],
    },
    Program {
        name: "oomd",
        sections: &["OOM"],
        keys: OOMD,
    },
];

type Keys = &'static [(ValueKind, &'static str)];

const JOURNALD: Keys = &[
    (OneOf("volatile persistent auto none"), "Storage"),
    (OneOf("uid none login"), "SplitMode"),
    (
        Boolean,
        "Seal ForwardToSyslog ForwardToKMsg ForwardToConsole ForwardToWall ReadKMsg",
    ),
    (
        Time,
        "SyncIntervalSec RateLimitIntervalSec RateLimitInterval MaxRetentionSec MaxFileSec",
    ),
    (Count, "RateLimitBurst SystemMaxFiles RuntimeMaxFiles"),
    (
        SizeLimit,
        "SystemMaxUse SystemKeepFree SystemMaxFileSize RuntimeMaxUse RuntimeKeepFree \
         RuntimeMaxFileSize LineMax",
    ),
    (
        OneOf("emerg alert crit err warning notice info debug 0 1 2 3 4 5 6 7"),
        "MaxLevelStore MaxLevelSyslog MaxLevelKMsg MaxLevelConsole MaxLevelWall MaxLevelSocket",
    ),
    (Any, "Compress Audit TTYPath ForwardToSocket"),
];

const MANAGER: Keys = &[
    (
        Boolean,
        "DumpCore CrashShell CrashReboot NoNewPrivileges DefaultCPUAccounting DefaultIOAccounting \
         DefaultIPAccounting DefaultBlockIOAccounting DefaultMemoryAccounting DefaultTasksAccounting",
    ),
    (
        Time,
        "DefaultTimerAccuracySec DefaultTimeoutStartSec DefaultTimeoutStopSec \
         DefaultTimeoutAbortSec DefaultDeviceTimeoutSec DefaultRestartSec \
         DefaultStartLimitIntervalSec DefaultStartLimitInterval",
    ),
    (
        CountLimit,
        "DefaultLimitNOFILE DefaultLimitNPROC DefaultLimitLOCKS DefaultLimitSIGPENDING",
    ),
    (
        SizeLimit,
        "DefaultLimitFSIZE DefaultLimitDATA DefaultLimitSTACK DefaultLimitCORE DefaultLimitRSS \
         DefaultLimitAS DefaultLimitMEMLOCK DefaultLimitMSGQUEUE",
    ),
    (Tasks, "DefaultTasksMax"),
    (Assignments, "DefaultEnvironment ManagerEnvironment"),
    (
        Any,
        "LogLevel LogTarget LogColor LogLocation LogTime ShowStatus CrashChangeVT CrashChVT \
         CrashAction CtrlAltDelBurstAction CPUAffinity NUMAPolicy NUMAMask JoinControllers \
         RuntimeWatchdogSec RuntimeWatchdogPreSec RuntimeWatchdogPreGovernor RebootWatchdogSec \
         ShutdownWatchdogSec KExecWatchdogSec WatchdogDevice CapabilityBoundingSet ProtectSystem \
         SystemCallArchitectures TimerSlackNSec StatusUnitFormat DefaultStandardOutput \
         DefaultStandardError DefaultStartLimitBurst DefaultLimitCPU DefaultLimitNICE \
         DefaultLimitRTPRIO DefaultLimitRTTIME DefaultOOMPolicy DefaultOOMScoreAdjust \
         DefaultSmackProcessLabel DefaultMemoryPressureThresholdSec DefaultMemoryPressureWatch \
         DefaultRestrictSUIDSGID ReloadLimitIntervalSec ReloadLimitBurst",
    ),
];

const LOGIND: Keys = &[
    (
        Boolean,
        "KillUserProcesses RemoveIPC PowerKeyIgnoreInhibited SuspendKeyIgnoreInhibited \
         HibernateKeyIgnoreInhibited LidSwitchIgnoreInhibited RebootKeyIgnoreInhibited",
    ),
    (
        Time,
        "InhibitDelayMaxSec UserStopDelaySec HoldoffTimeoutSec IdleActionSec StopIdleSessionSec",
    ),
    (Count, "NAutoVTs ReserveVT InhibitorsMax SessionsMax"),
    (
        Any,
        "KillOnlyUsers KillExcludeUsers HandlePowerKey HandlePowerKeyLongPress HandleRebootKey \
         HandleRebootKeyLongPress HandleSuspendKey HandleSuspendKeyLongPress HandleHibernateKey \
         HandleHibernateKeyLongPress HandleLidSwitch HandleLidSwitchExternalPower \
         HandleLidSwitchDocked HandleSecureAttentionKey IdleAction SleepOperation \
         RuntimeDirectorySize RuntimeDirectoryInodesMax UserTasksMax DesignatedMaintenanceTime \
         WallMessages",
    ),
];

const RESOLVED: Keys = &[
    (BooleanOr("resolve"), "LLMNR MulticastDNS"),
    (BooleanOr("allow-downgrade"), "DNSSEC"),
    (BooleanOr("opportunistic"), "DNSOverTLS"),
    (BooleanOr("no-negative"), "Cache"),
    (BooleanOr("udp tcp"), "DNSStubListener"),
    (
        Boolean,
        "CacheFromLocalhost ReadEtcHosts ResolveUnicastSingleLabel",
    ),
    (
        Any,
        "DNS FallbackDNS Domains DNSStubListenerExtra StaleRetentionSec RefuseRecordTypes",
    ),
];

const TIMESYNCD: Keys = &[
    (Any, "NTP FallbackNTP Servers"),
    (
        Time,
        "RootDistanceMaxSec PollIntervalMinSec PollIntervalMaxSec ConnectionRetrySec SaveIntervalSec",
    ),
];

const COREDUMP: Keys = &[
    (OneOf("none external journal"), "Storage"),
    (Boolean, "Compress EnterNamespace"),
    (
        SizeLimit,
        "ProcessSizeMax ExternalSizeMax JournalSizeMax MaxUse KeepFree",
    ),
];

const NETWORKD: Keys = &[
    (
        Boolean,
        "SpeedMeter ManageForeignRoutingPolicyRules ManageForeignRoutes ManageForeignNextHops \
         IPv4Forwarding IPv6Forwarding",
    ),
    (
        Any,
        "SpeedMeterIntervalSec RouteTable IPv6PrivacyExtensions UseDomains",
    ),
];

const SLEEP: Keys = &[
    (
        Boolean,
        "AllowSuspend AllowHibernation AllowSuspendThenHibernate AllowHybridSleep HibernateOnACPower",
    ),
    (
        Any,
        "SuspendMode SuspendState HibernateMode HibernateState HybridSleepMode HybridSleepState \
         MemorySleepMode HibernateDelaySec SuspendEstimationSec",
    ),
];

const OOMD: Keys = &[
    (Percent, "SwapUsedLimit DefaultMemoryPressureLimit"),
    (Time, "DefaultMemoryPressureDurationSec"),
];
