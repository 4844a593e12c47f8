{{- /* The objects are in ../objects.yaml, which packaging/generate writes. This adds the values to them. */ -}}
{{- if ne .Release.Namespace "mcfgd" -}}
  {{- fail "mcfgd runs in the namespace mcfgd: add `-n mcfgd --create-namespace`" -}}
{{- end -}}

{{- range .Files.Get "objects.yaml" | replace "\r\n" "\n" | splitList "\n---\n" -}}
  {{- $object := fromYaml . -}}

  {{- if eq $object.kind "CustomResourceDefinition" -}}
    {{- include "mcfgd.checkOwner" $object -}}
  {{- end -}}

  {{- if has $object.kind (list "Deployment" "DaemonSet") -}}
    {{- $pod := $object.spec.template.spec -}}
    {{- $container := first $pod.containers -}}
    {{- $_ := set $container "image" (include "mcfgd.image" $) -}}
    {{- $_ = set $container "imagePullPolicy" $.Values.image.pullPolicy -}}
    {{- with $.Values.imagePullSecrets }}{{ $_ = set $pod "imagePullSecrets" . }}{{ end -}}

    {{- if eq $object.kind "DaemonSet" -}}
      {{- $_ = set $object.spec.updateStrategy.rollingUpdate "maxUnavailable" $.Values.node.maxUnavailable -}}
      {{- $_ = merge $pod.nodeSelector $.Values.node.nodeSelector -}}
      {{- if $.Values.uninstall -}}
        {{- $_ = set $container "args" (list "node-pod" "uninstall" (last $container.args)) -}}
      {{- end -}}
    {{- else if $.Values.uninstall -}}
      {{- /* A controller would go on assigning renderings to the nodes that have left. */ -}}
      {{- $_ = set $object.spec "replicas" 0 -}}
    {{- end -}}
  {{- end }}
---
{{ toYaml $object }}
{{- end }}
