# Gives containerd a second runtime handler, crun, which a RuntimeClass with `handler: crun` can name.
# The node must have /usr/bin/crun. `SystemdCgroup` must match the kubelet's cgroup driver, and mcfgd checks that.
# Each patch is for one version of config.toml.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: 50-runtime-handler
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
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: 50-runtime-handler
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  filePatches:
    - path: /etc/containerd/config.toml
      patch:
        type: MergePatch
        content: |
          version = 2
          [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.crun]
          runtime_type = "io.containerd.runc.v2"
          options.BinaryName = "/usr/bin/crun"
          options.SystemdCgroup = true
    - path: /etc/containerd/config.toml
      patch:
        type: MergePatch
        content: |
          version = 3
          [plugins."io.containerd.cri.v1.runtime".containerd.runtimes.crun]
          runtime_type = "io.containerd.runc.v2"
          options.BinaryName = "/usr/bin/crun"
          options.SystemdCgroup = true
    - path: /etc/containerd/config.toml
      patch:
        type: MergePatch
        content: |
          version = 4
          [plugins."io.containerd.cri.v1.runtime".containerd.runtimes.crun]
          runtime_type = "io.containerd.runc.v2"
          options.BinaryName = "/usr/bin/crun"
          options.SystemdCgroup = true
