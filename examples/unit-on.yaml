# Turns on a timer that the OS has, now and at each boot. It works for a service or a socket too.
# Deleting this object stops the unit again, unless it was running before.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: 50-fstrim-on
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  nodeDisruptionPolicy:
    files:
      - path: /etc/systemd/system/multi-user.target.d/50-enable-fstrim.timer.conf
        actions:
          - type: DaemonReload
          - type: Restart
            restart:
              serviceName: fstrim.timer
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: 50-fstrim-on
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    systemd:
      units:
        - name: multi-user.target
          dropins:
            - name: 50-enable-fstrim.timer.conf
              contents: |
                [Unit]
                Wants=fstrim.timer
