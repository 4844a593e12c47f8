# Written by `mcfgd apply -f`, and removed by `mcfgd delete`.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: k
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  config:
    ignition:
      version: "3.4.0"
    storage:
      files:
      - path: /etc/k
        mode: 420
        contents:
          source: data:,1%0A
        overwrite: true
