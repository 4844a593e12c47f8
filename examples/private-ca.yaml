# Makes containerd trust a private CA for every registry. Put your own CA's certificate in place of this one.
# On Red Hat's systems the folder is /etc/pki/tls/certs.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata:
  name: 50-private-ca
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  nodeDisruptionPolicy:
    files:
      - path: /etc/ssl/certs/example-ca.pem
        actions:
          - type: Restart
            restart:
              serviceName: containerd.service
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: 50-private-ca
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    storage:
      files:
        - path: /etc/ssl/certs/example-ca.pem
          contents:
            inline: |
              -----BEGIN CERTIFICATE-----
              MIIBgjCCASegAwIBAgIUBvienPhWHLJ+zb3+3J5HwGMUvSYwCgYIKoZIzj0EAwIw
              FTETMBEGA1UEAwwKRXhhbXBsZSBDQTAgFw0yNjEyMjUxMzMwMTVaGA8yMTI2MTIw
              MTEzMzAxNVowFTETMBEGA1UEAwwKRXhhbXBsZSBDQTBZMBMGByqGSM49AgEGCCqG
              SM49AwEHA0IABNmkaWkoIHBZ5S3LB2RQWrWU+ARt5V0bUCy/dyIhLW79Hhb0lnQX
              RW0qWokgWrG28lZl3aaTlst4jVARsMrhY/2jUzBRMB0GA1UdDgQWBBTb492rjLzh
              P/GZCSi26hd/Fd2XlDAfBgNVHSMEGDAWgBTb492rjLzhP/GZCSi26hd/Fd2XlDAP
              BgNVHRMBAf8EBTADAQH/MAoGCCqGSM49BAMCA0kAMEYCIQCsV1uioiKAQxS/Wo9w
              aMy0+0et6FbeuHzn7pdVZVzXXgIhAPNDIs+9daQi2I3ilbaDkuQUTjsYwSPlVSXi
              OmjgWbzU
              -----END CERTIFICATE-----
