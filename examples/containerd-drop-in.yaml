# Sets containerd's limit on open files. Running containers outlive the restart.
# If containerd does not stay up, mcfgd takes the drop-in away again.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: 50-containerd-limits
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    systemd:
      units:
        - name: containerd.service
          dropins:
            - name: 50-limits.conf
              contents: |
                [Service]
                LimitNOFILE=16384
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: containerd
spec:
  nodeDisruptionPolicy:
    units:
      - name: containerd.service
        actions:
          # A DaemonReload before it is implied.
          - type: Restart
            restart:
              serviceName: containerd.service
