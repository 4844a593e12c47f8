# Written by `mcfgd apply -f`, and removed by `mcfgd delete`.
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: 50-worker-kubelet-config-dir
  labels:
    machineconfiguration.alauda.io/role: worker
spec:
  config:
    ignition:
      version: "3.4.0"
    systemd:
      units:
      - name: kubelet.service
        dropins:
        - name: 25-config-dir.conf
          contents: |
            [Service]
            ExecStart=
            ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS \
              $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS --config-dir=/etc/kubernetes/kubelet.conf.d
