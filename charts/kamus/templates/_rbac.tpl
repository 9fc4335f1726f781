{{/*
A role and its binding, from files/rules.yaml. Also takes: name (the role's), account or else subjects,
features, place, and namespace, which is empty for a ClusterRole.
*/}}
{{- define "kamus.role" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" .name "labels" (include "kamus.labels" . | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range $rule := (.root.Files.Get "files/rules.yaml" | fromYaml).rules }}
  {{- if and (has $rule.feature $.features) (eq $rule.place $.place) }}
  # {{ $rule.why }}
  - apiGroups: [{{ quote $rule.resource.group }}]
    resources: [{{ $rule.resource.name }}]
    {{- with $rule.name }}
    resourceNames: [{{ ternary $.account . (eq $rule.feature "leaderElection") | quote }}]
    {{- end }}
    verbs: [{{ join ", " $rule.verbs }}]
  {{- end }}
  {{- end }}
{{- if or .account .subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote .name }}}
subjects:
  {{- if .account }}
  - {kind: ServiceAccount, name: {{ quote .account }}, namespace: {{ quote .root.Release.Namespace }}}
  {{- end }}
  {{- range .subjects }}
  {{- if eq .kind "ServiceAccount" }}
  - {kind: ServiceAccount, name: {{ quote .name }}, namespace: {{ required "a ServiceAccount in controller.publicKeyReaders needs its namespace" .namespace | quote }}}
  {{- else }}
  - {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ quote .name }}}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
