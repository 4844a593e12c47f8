# Written by `mcfgd apply -f`, and removed by `mcfgd delete`.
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
