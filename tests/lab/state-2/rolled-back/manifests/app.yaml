---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: app
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  nodeDisruptionPolicy:
    files:
    - path: /etc/app/start
      actions:
      - type: Restart
        restart:
          serviceName: app.service
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: app
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  config:
    ignition:
      version: "3.4.0"
    storage:
      files:
      - path: /etc/app/start
        mode: 420
        contents:
          source: data:,exit%201%0A
        overwrite: true
