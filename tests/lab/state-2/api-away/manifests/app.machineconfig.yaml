# Written by `mcfgd apply -f`, and removed by `mcfgd delete`.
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
          source: data:,v=new%0A
        overwrite: true
