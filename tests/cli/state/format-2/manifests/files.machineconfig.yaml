# Written by `mcfgd apply -f`, and removed by `mcfgd delete`.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: files
spec:
  config:
    ignition:
      version: "3.4.0"
    storage:
      files:
      - path: /etc/motd
        contents:
          source: data:,two--------------------------------------------------
