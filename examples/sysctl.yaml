# Raises two of the kernel's limits.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: 50-sysctl
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  nodeDisruptionPolicy:
    files:
      - path: /etc/sysctl.d/90-limits.conf
        actions:
          - type: Restart
            restart:
              serviceName: systemd-sysctl.service
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: 50-sysctl
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    storage:
      files:
        - path: /etc/sysctl.d/90-limits.conf
          contents:
            inline: |
              vm.max_map_count = 262144
              fs.inotify.max_user_instances = 8192
