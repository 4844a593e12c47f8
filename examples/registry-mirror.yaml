# Pulls the images of registry.example.org through a mirror, and from the registry itself if the mirror fails.
# The patches make containerd read /etc/containerd/certs.d. Each is for one version of config.toml.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: 50-registry-mirror
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  nodeDisruptionPolicy:
    files:
      - path: /etc/containerd/config.toml
        actions:
          - type: Restart
            restart:
              serviceName: containerd.service
      # containerd reads this file at each pull.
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
  filePatches:
    - path: /etc/containerd/config.toml
      patch:
        type: MergePatch
        content: |
          version = 2
          [plugins."io.containerd.grpc.v1.cri".registry]
          config_path = "/etc/containerd/certs.d"
    - path: /etc/containerd/config.toml
      patch:
        type: MergePatch
        content: |
          version = 3
          [plugins."io.containerd.cri.v1.images".registry]
          config_path = "/etc/containerd/certs.d"
    - path: /etc/containerd/config.toml
      patch:
        type: MergePatch
        content: |
          version = 4
          [plugins."io.containerd.cri.v1.images".registry]
          config_path = "/etc/containerd/certs.d"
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
