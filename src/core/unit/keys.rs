//! The keys that systemd knows, with their sections and the kind of value that each takes.

use super::value::ValueKind::{self, *};

pub const SERVICE_TYPES: &str = "simple exec forking oneshot dbus notify notify-reload idle";

/// The release of systemd that has the [`ESTABLISHED`] keys, and none of the [`RECENT`] ones.
pub const ESTABLISHED_IN: u32 = 252;

const EXEC: &str = "Service Socket Mount Swap";
const KILL: &str = "Service Socket Mount Swap Scope";
const CGROUP: &str = "Service Socket Mount Swap Scope Slice";

/// A row of the tables below: the sections, the kind of value, and the names of the keys.
type Row = (&'static str, ValueKind, &'static str);

#[derive(Clone, Copy)]
pub struct Key {
    pub name: &'static str,
    sections: &'static str,
    pub value: ValueKind,
    /// Whether it is in [`RECENT`].
    pub is_recent: bool,
}

impl Key {
    pub fn sections(self) -> impl Iterator<Item = &'static str> {
        self.sections.split(' ')
    }
}

pub fn find(section: &str, name: &str) -> Option<Key> {
    let twin = name
        .strip_prefix("Assert")
        .map(|test| format!("Condition{test}"));
    let name = twin.as_deref().unwrap_or(name);
    all().find(|key| key.name == name && key.sections().any(|own| own == section))
}

pub fn all() -> impl Iterator<Item = Key> {
    let established = ESTABLISHED.iter().flat_map(in_row);
    let recent = RECENT.iter().flat_map(in_row);
    established.chain(recent.map(|key| Key {
        is_recent: true,
        ..key
    }))
}

fn in_row(&(sections, value, names): &Row) -> impl Iterator<Item = Key> {
    names.split(' ').map(move |name| Key {
        name,
        sections,
        value,
        is_recent: false,
    })
}

/// As of systemd 252. Each `Condition...` key also has an `Assert...` twin.
#[rustfmt::skip]
const ESTABLISHED: &[Row] = &[
    ("Unit", Any, "Description Documentation SourcePath RequiresOverridable RequisiteOverridable RequiresMountsFor \
        OnSuccessJobMode OnFailureJobMode JobTimeoutAction JobTimeoutRebootArgument SuccessAction \
        FailureActionExitStatus SuccessActionExitStatus ConditionPathExists ConditionPathExistsGlob \
        ConditionPathIsDirectory ConditionPathIsSymbolicLink ConditionPathIsMountPoint ConditionPathIsReadWrite \
        ConditionPathIsEncrypted ConditionDirectoryNotEmpty ConditionFileNotEmpty ConditionFileIsExecutable \
        ConditionNeedsUpdate ConditionFirstBoot ConditionArchitecture ConditionFirmware ConditionVirtualization \
        ConditionHost ConditionKernelCommandLine ConditionKernelVersion ConditionCredential ConditionSecurity \
        ConditionCapability ConditionACPower ConditionMemory ConditionCPUFeature ConditionCPUs ConditionEnvironment \
        ConditionUser ConditionGroup ConditionControlGroupController ConditionOSRelease ConditionMemoryPressure \
        ConditionCPUPressure ConditionIOPressure CollectMode"),
    ("Unit", Units, "Requires Requisite Wants BindsTo BindTo Upholds Conflicts Before After OnSuccess OnFailure \
        PropagatesReloadTo PropagateReloadTo ReloadPropagatedFrom PropagateReloadFrom PropagatesStopTo \
        StopPropagatedFrom PartOf JoinsNamespaceOf"),
    ("Unit", Boolean, "StopWhenUnneeded RefuseManualStart RefuseManualStop AllowIsolate DefaultDependencies \
        OnFailureIsolate IgnoreOnIsolate"),
    ("Unit", Time, "JobTimeoutSec JobRunningTimeoutSec StartLimitIntervalSec"),
    ("Unit Service", Time, "StartLimitInterval"),
    ("Unit Service", Count, "StartLimitBurst"),
    ("Unit Service", Any, "StartLimitAction FailureAction RebootArgument"),
    ("Service", Any, "PIDFile TimeoutStartFailureMode TimeoutStopFailureMode ExitType RestartPreventExitStatus \
        RestartForceExitStatus SuccessExitStatus BusName Sockets USBFunctionDescriptors USBFunctionStrings"),
    ("Service", Command, "ExecCondition ExecStart ExecReload ExecStop"),
    ("Service", Time, "RestartSec TimeoutStartSec TimeoutAbortSec WatchdogSec"),
    ("Service", OneOf(SERVICE_TYPES), "Type"),
    ("Service", OneOf("no always on-success on-failure on-abnormal on-abort on-watchdog"), "Restart"),
    ("Service", Boolean, "PermissionsStartOnly RootDirectoryStartOnly RemainAfterExit GuessMainPID NonBlocking"),
    ("Service", Count, "FileDescriptorStoreMax"),
    ("Service", OneOf("none main exec all"), "NotifyAccess"),
    ("Service Socket", Command, "ExecStartPre ExecStartPost ExecStopPost"),
    (EXEC, Time, "TimeoutSec LogRateLimitIntervalSec TimeoutCleanSec"),
    (EXEC, Any, "WorkingDirectory RootDirectory RootImage RootImageOptions RootHash RootHashSignature RootVerity \
        ExtensionDirectories ExtensionImages MountImages User Group SupplementaryGroups CoredumpFilter \
        IOSchedulingClass IOSchedulingPriority CPUSchedulingPolicy CPUSchedulingPriority CPUAffinity NUMAPolicy \
        NUMAMask PassEnvironment UnsetEnvironment StandardInput StandardOutput StandardError StandardInputText \
        StandardInputData TTYPath TTYRows TTYColumns SyslogIdentifier SyslogFacility SyslogLevel LogLevelMax \
        LogExtraFields SecureBits CapabilityBoundingSet AmbientCapabilities TimerSlackNSec KeyringMode ProtectProc \
        ProcSubset SystemCallFilter SystemCallArchitectures SystemCallErrorNumber SystemCallLog RestrictNamespaces \
        RestrictAddressFamilies RestrictFileSystems LimitCPU LimitNICE LimitRTTIME ReadWriteDirectories \
        ReadOnlyDirectories InaccessibleDirectories ReadWritePaths ReadOnlyPaths InaccessiblePaths ExecPaths \
        NoExecPaths ExecSearchPath BindPaths BindReadOnlyPaths TemporaryFileSystem NetworkNamespacePath \
        IPCNamespacePath LogNamespace MountFlags MountAPIVFS Personality RuntimeDirectoryPreserve RuntimeDirectory \
        StateDirectory CacheDirectory LogsDirectory ConfigurationDirectory SetCredential SetCredentialEncrypted \
        LoadCredential LoadCredentialEncrypted PAMName UtmpIdentifier UtmpMode SELinuxContext AppArmorProfile \
        SmackProcessLabel ProtectHostname"),
    (EXEC, Range(-20, 19), "Nice"),
    (EXEC, Range(-1000, 1000), "OOMScoreAdjust"),
    (EXEC, Boolean, "CPUSchedulingResetOnFork DynamicUser RemoveIPC TTYReset TTYVHangup TTYVTDisallocate \
        SyslogLevelPrefix NoNewPrivileges MemoryDenyWriteExecute RestrictRealtime RestrictSUIDSGID LockPersonality \
        PrivateDevices ProtectKernelTunables ProtectKernelModules ProtectKernelLogs ProtectClock PrivateNetwork \
        PrivateMounts PrivateIPC IgnoreSIGPIPE"),
    (EXEC, Mode, "UMask RuntimeDirectoryMode StateDirectoryMode CacheDirectoryMode LogsDirectoryMode \
        ConfigurationDirectoryMode"),
    (EXEC, Assignments, "Environment"),
    (EXEC, EnvironmentFile, "EnvironmentFile"),
    (EXEC, Count, "LogRateLimitBurst"),
    (EXEC, SizeLimit, "LimitFSIZE LimitDATA LimitSTACK LimitCORE LimitRSS LimitAS LimitMEMLOCK LimitMSGQUEUE"),
    (EXEC, CountLimit, "LimitNOFILE LimitNPROC LimitLOCKS LimitSIGPENDING LimitRTPRIO"),
    (EXEC, BooleanOr("disconnected"), "PrivateTmp"),
    (EXEC, BooleanOr("private strict"), "ProtectControlGroups"),
    (EXEC, BooleanOr("self identity full managed"), "PrivateUsers"),
    (EXEC, BooleanOr("full strict"), "ProtectSystem"),
    (EXEC, BooleanOr("read-only tmpfs"), "ProtectHome"),
    ("Service Scope", Time, "TimeoutStopSec RuntimeMaxSec RuntimeRandomizedExtraSec"),
    ("Service Scope", OneOf("continue stop kill"), "OOMPolicy"),
    (CGROUP, Any, "Slice AllowedCPUs StartupAllowedCPUs AllowedMemoryNodes StartupAllowedMemoryNodes CPUWeight \
        StartupCPUWeight CPUShares StartupCPUShares DeviceAllow DevicePolicy IOWeight StartupIOWeight IODeviceWeight \
        IOReadBandwidthMax IOWriteBandwidthMax IOReadIOPSMax IOWriteIOPSMax IODeviceLatencyTargetSec BlockIOWeight \
        StartupBlockIOWeight BlockIODeviceWeight BlockIOReadBandwidth BlockIOWriteBandwidth Delegate \
        DisableControllers IPAddressAllow IPAddressDeny IPIngressFilterPath IPEgressFilterPath ManagedOOMSwap \
        ManagedOOMMemoryPressure ManagedOOMMemoryPressureLimit ManagedOOMPreference BPFProgram SocketBindAllow \
        SocketBindDeny RestrictNetworkInterfaces"),
    (CGROUP, Boolean, "CPUAccounting MemoryAccounting IOAccounting BlockIOAccounting TasksAccounting IPAccounting"),
    (CGROUP, Percent, "CPUQuota"),
    (CGROUP, Time, "CPUQuotaPeriodSec"),
    (CGROUP, Memory, "MemoryMin DefaultMemoryMin DefaultMemoryLow MemoryLow MemoryHigh MemoryMax MemorySwapMax \
        MemoryLimit"),
    (CGROUP, Tasks, "TasksMax"),
    (KILL, Boolean, "SendSIGKILL SendSIGHUP"),
    (KILL, OneOf("control-group mixed process none"), "KillMode"),
    (KILL, Any, "KillSignal RestartKillSignal FinalKillSignal WatchdogSignal"),
    ("Socket", Any, "ListenStream ListenDatagram ListenSequentialPacket ListenFIFO ListenNetlink ListenSpecial \
        ListenMessageQueue ListenUSBFunction SocketProtocol BindIPv6Only BindToDevice SocketUser SocketGroup \
        ReceiveBuffer SendBuffer IPTOS IPTTL Mark PipeSize Timestamping TCPCongestion MessageQueueMaxMessages \
        MessageQueueMessageSize Symlinks FileDescriptorName Service SmackLabel SmackLabelIPIn SmackLabelIPOut"),
    ("Socket", Count, "Backlog MaxConnections MaxConnectionsPerSource KeepAliveProbes"),
    ("Socket", Command, "ExecStopPre"),
    ("Socket", Mode, "SocketMode"),
    ("Socket", Boolean, "Accept FlushPending Writable KeepAlive NoDelay FreeBind Transparent Broadcast \
        PassCredentials PassSecurity PassPacketInfo ReusePort RemoveOnStop SELinuxContextFromNet"),
    ("Socket", Time, "KeepAliveTimeSec KeepAliveIntervalSec DeferAcceptSec"),
    ("Socket Mount Automount Path", Mode, "DirectoryMode"),
    ("Socket Swap", Any, "Priority"),
    ("Socket Path", Time, "TriggerLimitIntervalSec"),
    ("Socket Path", Count, "TriggerLimitBurst"),
    ("Mount Swap", Any, "What Options"),
    ("Mount Automount", Any, "Where"),
    ("Mount", Any, "Type"),
    ("Mount", Boolean, "SloppyOptions LazyUnmount ForceUnmount ReadWriteOnly"),
    ("Automount", Any, "ExtraOptions"),
    ("Automount", Time, "TimeoutIdleSec"),
    ("Timer", Any, "OnCalendar"),
    ("Timer", Time, "OnActiveSec OnBootSec OnStartupSec OnUnitActiveSec OnUnitInactiveSec AccuracySec \
        RandomizedDelaySec"),
    ("Timer", Boolean, "OnClockChange OnTimezoneChange Persistent WakeSystem RemainAfterElapse FixedRandomDelay"),
    ("Timer Path", Any, "Unit"),
    ("Path", Any, "PathExists PathExistsGlob PathChanged PathModified DirectoryNotEmpty"),
    ("Path", Boolean, "MakeDirectory"),
    ("Install", Any, "Alias WantedBy RequiredBy Also DefaultInstance"),
];

/// Keys that came after systemd 252.
#[rustfmt::skip]
const RECENT: &[Row] = &[
    ("Unit", Any, "WantsMountsFor SurviveFinalKillSignal ConditionKernelModuleLoaded ConditionVersion \
        ConditionPathIsSocket"),
    ("Install", Any, "UpheldBy"),
    ("Service", Any, "RestartSteps RestartMode OpenFile ReloadSignal FileDescriptorStorePreserve RefreshOnReload"),
    ("Service", Time, "RestartMaxDelaySec"),
    ("Service", Command, "ExecReloadPost"),
    (EXEC, Any, "LogFilterPatterns ImportCredential MemoryKSM MemoryTHP RootEphemeral RootImagePolicy \
        MountImagePolicy ExtensionImagePolicy SetLoginEnvironment PrivatePIDs BindLogSockets DelegateNamespaces \
        PrivateBPF BPFDelegateCommands BPFDelegateMaps BPFDelegatePrograms BPFDelegateAttachments UserNamespacePath \
        StateDirectoryQuota CacheDirectoryQuota LogsDirectoryQuota StateDirectoryAccounting CacheDirectoryAccounting \
        LogsDirectoryAccounting"),
    (CGROUP, Memory, "MemoryZSwapMax StartupMemoryLow DefaultStartupMemoryLow StartupMemoryHigh StartupMemoryMax \
        StartupMemorySwapMax StartupMemoryZSwapMax"),
    (CGROUP, Any, "MemoryZSwapWriteback MemoryPressureWatch MemoryPressureThresholdSec DelegateSubgroup NFTSet \
        CoredumpReceive ManagedOOMMemoryPressureDurationSec BindNetworkInterface"),
    ("Socket", Any, "PollLimitIntervalSec PollLimitBurst PassFileDescriptorsToExec PassPIDFD AcceptFileDescriptors \
        DeferTrigger DeferTriggerMaxSec"),
    ("Timer", Any, "DeferReactivation RandomizedOffsetSec"),
    ("Slice", Any, "ConcurrencySoftMax ConcurrencyHardMax"),
];
