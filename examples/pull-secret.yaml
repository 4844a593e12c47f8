# Gives every pod of the node the credentials for a registry. Without the restart, the kubelet takes up to five minutes
# to notice. Make the Secret first:
#
#   kubectl create secret docker-registry pull-secret -n mcfgd --docker-server … --docker-username … --docker-password …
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
          contents:
            secretKeyRef:
              name: pull-secret
              key: .dockerconfigjson
