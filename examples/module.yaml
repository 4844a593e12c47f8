# Loads a kernel module, now and at each boot.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: 50-module
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  nodeDisruptionPolicy:
    files:
      - path: /etc/modules-load.d/50-ipvs.conf
        actions:
          - type: Restart
            restart:
              serviceName: systemd-modules-load.service
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: 50-module
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    storage:
      files:
        - path: /etc/modules-load.d/50-ipvs.conf
          contents:
            inline: |
              ip_vs
