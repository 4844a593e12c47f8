# Replaces chrony's time servers. On Red Hat's and SUSE's systems the file is /etc/chrony.conf, and the unit is
# chronyd.service.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: 50-chrony
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  nodeDisruptionPolicy:
    files:
      - path: /etc/chrony/chrony.conf
        actions:
          - type: Restart
            restart:
              serviceName: chrony.service
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: 50-chrony
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    storage:
      files:
        - path: /etc/chrony/chrony.conf
          contents:
            inline: |
              server ntp.example.org iburst
              driftfile /var/lib/chrony/chrony.drift
              makestep 1 3
              rtcsync
