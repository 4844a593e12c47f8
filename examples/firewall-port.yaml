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
            - name: 10-keep-other-tables.conf
              contents: |
                [Service]
                # Debian's file starts with `flush ruleset`, which would take the rules of kube-proxy and the pod
                # network too. Empty only the tables that the file declares.
                ExecReload=
                ExecReload=/bin/sh -c '{ \
                  grep -o "^table [^{]*" /etc/nftables.conf | sed "s/.*/add &; delete &/"; \
                  sed "s/^[[:space:]]*flush ruleset//" /etc/nftables.conf; \
                  } | /usr/sbin/nft -f -'
                # The reload that follows this file's removal must do the same, so a copy stays until the next boot.
                ExecReload=-/usr/bin/install -D -m 644 -t /run/systemd/system/nftables.service.d \
                  /etc/systemd/system/nftables.service.d/10-keep-other-tables.conf
                ExecStartPost=-/usr/bin/install -D -m 644 -t /run/systemd/system/nftables.service.d \
                  /etc/systemd/system/nftables.service.d/10-keep-other-tables.conf
            - name: 50-port-9100.conf
              contents: |
                [Service]
                ExecStartPost=/usr/sbin/nft insert rule inet filter input tcp dport 9100 accept
                ExecReload=/usr/sbin/nft insert rule inet filter input tcp dport 9100 accept
