apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata: {name: app}
spec: {config: {ignition: {version: 3.4.0}, storage: {files: [{path: /etc/app/start, contents: {source: "data:;base64,dG91Y2ggL3J1bi93YWl0OyBleGl0IDEK"}}]}}}
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata: {name: app}
spec: {nodeDisruptionPolicy: {files: [{path: /etc/app, actions: [{type: Restart, restart: {serviceName: app.service}}]}]}}
