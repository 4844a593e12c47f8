# Sends containerd's pulls through a proxy.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: 50-proxy
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  nodeDisruptionPolicy:
    units:
      - name: containerd.service
        actions:
          - type: Restart
            restart:
              serviceName: containerd.service
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: 50-proxy
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    systemd:
      units:
        - name: containerd.service
          dropins:
            - name: 50-proxy.conf
              contents: |
                [Service]
                Environment=HTTP_PROXY=http://proxy.example.org:3128
                Environment=HTTPS_PROXY=http://proxy.example.org:3128
                # Add the API server's address and your pod and service networks: CNI plugins inherit these variables.
                Environment=NO_PROXY=localhost,127.0.0.1,.svc,.cluster.local,10.96.0.0/12
