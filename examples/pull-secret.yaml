# Gives every pod of the node the credentials for a registry. `auth` is the output of
# `printf %s USER:PASSWORD | base64 -w0`. Without the restart, the kubelet takes up to five minutes to notice.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: 50-pull-secret
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  nodeDisruptionPolicy:
    files:
      - path: /var/lib/kubelet/config.json
        actions:
          - type: Restart
            restart:
              serviceName: kubelet.service
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: 50-pull-secret
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    storage:
      files:
        - path: /var/lib/kubelet/config.json
          mode: 0600
          contents:
            inline: |
              {"auths": {"registry.example.org": {"auth": "dXNlcjpwYXNzd29yZA=="}}}
