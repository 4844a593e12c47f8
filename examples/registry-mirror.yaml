# Pulls the images of registry.example.org through a mirror, and from the registry itself if the mirror fails.
# containerd reads this file at each pull. containerd 1 needs registry-folder.yaml first.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: 50-registry-mirror
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  nodeDisruptionPolicy:
    files:
      - path: /etc/containerd/certs.d/registry.example.org/hosts.toml
        actions:
          - type: None
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: 50-registry-mirror
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    storage:
      files:
        - path: /etc/containerd/certs.d/registry.example.org/hosts.toml
          contents:
            inline: |
              server = "https://registry.example.org"

              [host."https://mirror.example.org"]
              capabilities = ["pull", "resolve"]
