# Makes the API server write an audit log, to /var/log/kubernetes/audit on each control-plane node.
# A change to the audit policy restarts the API server.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: 50-audit-log
  labels:
    machineconfiguration.alauda.io/role: master
spec:
  nodeDisruptionPolicy:
    files:
      - path: /etc/kubernetes/audit
        actions:
          - type: RestartStaticPod
            restartStaticPod:
              name: kube-apiserver
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: 50-audit-log
  labels:
    machineconfiguration.alauda.io/role: master
spec:
  config:
    ignition:
      version: 3.4.0
    storage:
      files:
        - path: /etc/kubernetes/audit/policy.yaml
          contents:
            inline: |
              apiVersion: audit.k8s.io/v1
              kind: Policy
              omitStages: [RequestReceived]
              rules:
                - level: Metadata
                  verbs: [create, update, patch, delete, deletecollection]
  staticPodPatches:
    - target:
        name: kube-apiserver
      patch:
        type: JSON
        content: |
          - {op: add, path: /spec/containers/0/command/-, value: --audit-policy-file=/etc/kubernetes/audit/policy.yaml}
          - {op: add, path: /spec/containers/0/command/-, value: --audit-log-path=/var/log/kubernetes/audit/audit.log}
          - {op: add, path: /spec/containers/0/command/-, value: --audit-log-maxsize=100}
          - {op: add, path: /spec/containers/0/command/-, value: --audit-log-maxbackup=5}
          - op: add
            path: /spec/containers/0/volumeMounts/-
            value: {name: audit-policy, mountPath: /etc/kubernetes/audit, readOnly: true}
          - op: add
            path: /spec/containers/0/volumeMounts/-
            value: {name: audit-log, mountPath: /var/log/kubernetes/audit}
          - op: add
            path: /spec/volumes/-
            value: {name: audit-policy, hostPath: {path: /etc/kubernetes/audit, type: Directory}}
          - op: add
            path: /spec/volumes/-
            value: {name: audit-log, hostPath: {path: /var/log/kubernetes/audit, type: DirectoryOrCreate}}
