# Written by `mcfgd apply -f`, and removed by `mcfgd delete`.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: checks
spec:
  healthChecks:
  - name: sound
    exec:
      command:
      - test
      - "!"
      - "-e"
      - /run/broken
