# Turns chrony off, now and at each boot. Deleting this object starts it again.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: 50-chrony-off
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  nodeDisruptionPolicy:
    units:
      - name: chrony.service
        actions:
          - type: Restart
            restart:
              serviceName: chrony.service
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: 50-chrony-off
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    systemd:
      units:
        - name: chrony.service
          dropins:
            - name: 50-off.conf
              contents: |
                [Service]
                Type=oneshot
                RemainAfterExit=yes
                Restart=no
                PIDFile=
                ExecStart=
                ExecStart=/bin/true
