apiVersion: v2
name: mcfgd
description: Configures Kubernetes hosts from MachineConfig objects, and undoes what breaks them
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
