{{/* The Deployment, autoscaler and Service of an API. Takes what kamus.pod does, and port. */}}
{{- define "kamus.api" -}}
{{- $values := .root.Values }}
{{- /*
Under an autoscaler, replicas is left out, or Helm 4 would fail halfway on a conflict. But Kamus's
chart set it, and taking it away means one replica, so those releases restate the live number.
*/}}
{{- $live := lookup "apps/v1" "Deployment" .root.Release.Namespace (include "kamus.fullname" .) }}
{{- $mark := "kamus.soluto.com/inherited-replicas" }}
{{- $inherits := or (regexMatch "/kamus:(en|de)cryptor-" (toJson $live.spec)) (hasKey (dig "metadata" "annotations" dict $live) $mark) }}
{{- $least := $values.autoscale.minReplicas | default (ternary 1 2 (and (eq .component "encryptor") (empty $values.keyManagement))) }}
{{- /* With no metrics an autoscaler fails, and Argo CD calls the whole app Degraded. */}}
{{- $scales := $values.autoscale.enabled }}
{{- if kindIs "invalid" $scales }}
  {{- $exists := lookup "autoscaling/v1" "HorizontalPodAutoscaler" .root.Release.Namespace (include "kamus.fullname" .) }}
  {{- $scales = or $exists $values.keyManagement $values.autoscale.minReplicas (.root.Capabilities.APIVersions.Has "metrics.k8s.io/v1beta1") }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "kamus.metadata" (merge (ternary (dict "annotations" (dict $mark "true")) dict $inherits) .) }}
spec:
  {{- if not $scales }}
  replicas: {{ ternary $least (int $values.replicaCount) (kindIs "invalid" $values.autoscale.enabled) }}
  {{- else if $inherits }}
  replicas: {{ $live.spec.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  {{- include "kamus.pod" (merge (dict "args" (append (.args | default list) "--shutdown-delay=5s")) .) | nindent 2 }}
{{- if $scales }}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
{{ include "kamus.metadata" . }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "kamus.fullname" . }}}
  minReplicas: {{ $least }}
  maxReplicas: {{ $values.autoscale.maxReplicas }}
  targetCPUUtilizationPercentage: {{ $values.autoscale.targetCPU }}
{{- end }}
---
apiVersion: v1
kind: Service
{{ include "kamus.metadata" (merge (dict "annotations" $values.service.annotations) .) }}
spec:
  type: {{ $values.service.type }}
  selector:
    {{- include "kamus.selector" . | nindent 4 }}
  ports:
    {{- /* The target is a number: Kamus's pods name no port, and serve until ours are ready. */}}
    - {{ toJson .port }}
{{- end }}
