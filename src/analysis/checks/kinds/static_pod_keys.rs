//! The fields of a Pod, as deep as people commonly write them.

use crate::checks::schema::{
    Case, Schema, TEXTS,
    Type::{self, *},
};

pub const SCHEMA: Schema = Schema {
    reader: "the kubelet",
    case: Case::Exact,
    root: Closed(&[
        ("apiVersion kind", Text),
        (
            "metadata",
            Open(&[
                ("name namespace", Text),
                ("labels annotations", MapOf(&Text)),
            ]),
        ),
        ("spec", SPEC),
        ("status", Any),
    ]),
};

const SPEC: Type = Closed(&[
    ("containers initContainers", List(&CONTAINER)),
    ("volumes", List(&VOLUME)),
    ("restartPolicy", OneOf("Always OnFailure Never")),
    (
        "dnsPolicy",
        OneOf("ClusterFirst ClusterFirstWithHostNet Default None"),
    ),
    (
        "priorityClassName serviceAccountName serviceAccount nodeName hostname hostnameOverride \
         subdomain schedulerName runtimeClassName preemptionPolicy",
        Text,
    ),
    (
        "hostNetwork hostPID hostIPC hostUsers shareProcessNamespace \
         automountServiceAccountToken enableServiceLinks setHostnameAsFQDN",
        Boolean,
    ),
    (
        "priority terminationGracePeriodSeconds activeDeadlineSeconds",
        Integer,
    ),
    ("nodeSelector", MapOf(&Text)),
    ("securityContext", SECURITY_CONTEXT),
    (
        "tolerations hostAliases imagePullSecrets readinessGates topologySpreadConstraints \
         schedulingGates resourceClaims ephemeralContainers",
        List(&Any),
    ),
    ("affinity dnsConfig overhead os resources workloadRef", Any),
]);

const CONTAINER: Type = Closed(&[
    (
        "name image workingDir terminationMessagePath terminationMessagePolicy restartPolicy",
        Text,
    ),
    ("imagePullPolicy", OneOf("Always IfNotPresent Never")),
    ("command args", TEXTS),
    (
        "env",
        List(&Closed(&[("name value", Text), ("valueFrom", Any)])),
    ),
    (
        "ports",
        List(&Closed(&[
            ("name hostIP", Text),
            ("containerPort hostPort", Integer),
            ("protocol", OneOf("TCP UDP SCTP")),
        ])),
    ),
    (
        "volumeMounts",
        List(&Open(&[
            ("name mountPath subPath mountPropagation", Text),
            ("readOnly", Boolean),
        ])),
    ),
    (
        "resources",
        Closed(&[("requests limits", MapOf(&Any)), ("claims", Any)]),
    ),
    ("livenessProbe readinessProbe startupProbe", PROBE),
    ("securityContext", SECURITY_CONTEXT),
    ("stdin stdinOnce tty", Boolean),
    (
        "envFrom volumeDevices resizePolicy restartPolicyRules",
        List(&Any),
    ),
    ("lifecycle", Any),
]);

const PROBE: Type = Closed(&[
    (
        "initialDelaySeconds timeoutSeconds periodSeconds successThreshold failureThreshold \
         terminationGracePeriodSeconds",
        Integer,
    ),
    ("exec", Closed(&[("command", TEXTS)])),
    ("httpGet tcpSocket grpc", Open(&[])),
]);

const SECURITY_CONTEXT: Type = Open(&[
    (
        "privileged runAsNonRoot readOnlyRootFilesystem allowPrivilegeEscalation",
        Boolean,
    ),
    ("runAsUser runAsGroup fsGroup", Integer),
    ("capabilities", Closed(&[("add drop", TEXTS)])),
]);

const VOLUME: Type = Open(&[
    ("name", Text),
    (
        "hostPath",
        Closed(&[
            ("path", Text),
            (
                "type",
                OneOf(
                    "DirectoryOrCreate Directory FileOrCreate File Socket CharDevice BlockDevice",
                ),
            ),
        ]),
    ),
    ("emptyDir", Any),
]);
