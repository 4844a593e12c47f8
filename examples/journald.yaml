# Keeps the journal across boots, in at most 1 GiB.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: 50-journald
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  nodeDisruptionPolicy:
    files:
      - path: /etc/systemd/journald.conf.d/50-size.conf
        actions:
          - type: Restart
            restart:
              serviceName: systemd-journald.service
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: 50-journald
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    storage:
      files:
        - path: /etc/systemd/journald.conf.d/50-size.conf
          contents:
            inline: |
              [Journal]
              Storage=persistent
              SystemMaxUse=1G
