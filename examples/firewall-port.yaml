# Opens TCP port 9100 in the node's nftables firewall, each time that the firewall loads its rules.
# The table and the chain must be those of /etc/nftables.conf.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: 50-firewall-port
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  nodeDisruptionPolicy:
    units:
      - name: nftables.service
        actions:
          - type: Reload
            reload:
              serviceName: nftables.service
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: 50-firewall-port
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    systemd:
      units:
        - name: nftables.service
          dropins:
            - name: 50-port-9100.conf
              contents: |
                [Service]
                ExecStartPost=/usr/sbin/nft insert rule inet filter input tcp dport 9100 accept
                ExecReload=/usr/sbin/nft insert rule inet filter input tcp dport 9100 accept
