# Mounts a file system that exists already, now and at each boot. The kubelet starts only once it is mounted.
# After this object is deleted, the file system stays mounted until the next boot.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: 50-mount-data
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  nodeDisruptionPolicy:
    files:
      - path: /etc/fstab
        actions:
          - type: DaemonReload
          - type: Restart
            restart:
              serviceName: kubelet.service
      - path: /etc/systemd/system/kubelet.service.d/50-mount-data.conf
        actions:
          - type: Restart
            restart:
              serviceName: kubelet.service
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: 50-mount-data
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    storage:
      files:
        - path: /etc/fstab
          append:
            - inline: |
                LABEL=data /var/mnt/data ext4 defaults,nofail 0 2
    systemd:
      units:
        - name: kubelet.service
          dropins:
            - name: 50-mount-data.conf
              contents: |
                [Unit]
                RequiresMountsFor=/var/mnt/data
