# Replaces the SSH keys of a user that the node already has. Put your own public key in place of this one.
# List the keys that the user has now too. A node refuses to drop them, unless `spec.uncheckedPaths` names the file.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: 50-ssh-keys
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    passwd:
      users:
        - name: core
          sshAuthorizedKeys:
            - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIDFQ1MrPc0eo/r9FUTowsQgA12v79zKeQh+9tK5q9GBE ops@example.org
