# Runs a script before each start of the kubelet, so it must be safe to run again.
# If the script fails, the kubelet does not start, and mcfgd rolls the change back.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: 50-before-kubelet
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  nodeDisruptionPolicy:
    files:
      - path: /etc/kubernetes/before-kubelet.sh
        actions:
          - type: Restart
            restart:
              serviceName: kubelet.service
      - path: /etc/systemd/system/kubelet.service.d/50-before-kubelet.conf
        actions:
          - type: Restart
            restart:
              serviceName: kubelet.service
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: 50-before-kubelet
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    storage:
      files:
        - path: /etc/kubernetes/before-kubelet.sh
          mode: 0644
          contents:
            inline: |
              mkdir -p /var/lib/scratch
              chmod 1777 /var/lib/scratch
    systemd:
      units:
        - name: kubelet.service
          dropins:
            - name: 50-before-kubelet.conf
              contents: |
                [Service]
                ExecStartPre=/bin/sh -e /etc/kubernetes/before-kubelet.sh
