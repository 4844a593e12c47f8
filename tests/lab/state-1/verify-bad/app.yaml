apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata: {name: app}
spec: {config: {ignition: {version: 3.4.0}, storage: {files: [{path: /etc/app/start, contents: {source: "data:;base64,c2xlZXAgMTsgZXhpdCAxCg=="}}]}}}
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata: {name: app}
spec: {nodeDisruptionPolicy: {files: [{path: /etc/app, actions: [{type: Restart, restart: {serviceName: app.service}}]}]}}
