# Makes containerd 1 read /etc/containerd/certs.d, as containerd 2 does by default.
# It adds a section to the node's own config.toml, and is refused if that file has the section already.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: 50-registry-folder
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
  name: 50-registry-folder
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    storage:
      files:
        - path: /etc/containerd/config.toml
          append:
            - inline: |

                [plugins."io.containerd.grpc.v1.cri".registry]
                config_path = "/etc/containerd/certs.d"
