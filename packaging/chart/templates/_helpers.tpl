{{- define "mcfgd.image" -}}
  {{- $repository := required "set image.repository to where you have pushed mcfgd's image" .Values.image.repository -}}
  {{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
  {{- /* Helm keeps a number as a float, and would print a large one with an exponent. */ -}}
  {{- if kindIs "float64" $tag }}{{ $tag = int64 $tag }}{{ end -}}
  {{- printf "%s:%v" $repository $tag -}}
{{- end -}}

{{- /* Fails if the cluster has a CRD of this name that lacks the field which only mcfgd's has. */ -}}
{{- define "mcfgd.checkOwner" -}}
  {{- $field := index .metadata.annotations "machineconfiguration.alauda.io/ownField" -}}
  {{- with lookup .apiVersion .kind "" .metadata.name -}}
    {{- $isOwn := false -}}
    {{- range .spec.versions -}}
      {{- $fields := dig "schema" "openAPIV3Schema" "properties" "spec" "properties" dict . -}}
      {{- $isOwn = or $isOwn (hasKey $fields $field) -}}
    {{- end -}}
    {{- if not $isOwn -}}
      {{- fail (printf "the CRD %s belongs to another operator, so nothing was changed; install mcfgd's package on this cluster's nodes, and use `source: directory`" .metadata.name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
