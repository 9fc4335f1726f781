{{- $it := dict "root" $ "component" "controller" }}
{{- $args := list "--leader-elect" (printf "--lease-name=%s" (include "kamus.fullname" $it)) (printf "--orphan-grace=%s" .Values.controller.orphanGrace) }}
{{- with .Values.controller.sampleInterval }}{{ $args = append $args (printf "--sample-interval=%s" .) }}{{ end }}
{{- range .Values.controller.trustedCopySources }}
  {{- $args = append $args (printf "--trusted-copy-source=%s" .) }}
{{- end }}
{{- if .Values.rollouts.enabled }}
  {{- $args = concat $args (list "--rollouts" (printf "--rollout-delay=%s" .Values.rollouts.delay)) }}
  {{- if .Values.rollouts.waveAnnotations }}{{ $args = append $args "--wave-annotations" }}{{ end }}
  {{- if .Values.rollouts.reloaderAnnotations }}{{ $args = append $args "--reloader-annotations" }}{{ end }}
  {{- if hasKey .Values.rollouts "batch" }}{{ $args = append $args (printf "--rollout-batch=%d" (int .Values.rollouts.batch)) }}{{ end }}
  {{- with .Values.rollouts.soak }}{{ $args = append $args (printf "--rollout-soak=%s" .) }}{{ end }}
  {{- with .Values.rollouts.timeout }}{{ $args = append $args (printf "--rollout-timeout=%s" .) }}{{ end }}
{{- end }}
{{- range .Values.controller.watchNamespaces }}
  {{- $args = append $args (printf "--watch-namespace=%s" .) }}
{{- end }}
{{- if not .Values.controller.publishPublicKey }}{{ $args = append $args "--no-public-key" }}{{ end }}
{{- if .Values.postQuantum }}
  {{- if not .Values.controller.publishPublicKey }}{{ fail "postQuantum needs controller.publishPublicKey" }}{{ end }}
  {{- $args = append $args "--post-quantum" }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
{{ include "kamus.metadata" (merge (dict "annotations" .Values.controller.serviceAccount.annotations) $it) }}
---
apiVersion: apps/v1
kind: Deployment
{{- /* So that `kamus doctor` knows what was left out on purpose. */}}
{{- $chosen := dict }}
{{- if not (contains "\"system:authenticated\"" (toJson .Values.controller.publicKeyReaders)) }}
  {{- $_ := set $chosen "kamus.soluto.com/public-key-readers" "restricted" }}
{{- end }}
{{- if not .Values.admissionPolicies.enabled }}{{ $_ := set $chosen "kamus.soluto.com/admission-policies" "off" }}{{ end }}
{{ include "kamus.metadata" (merge (dict "annotations" $chosen) $it) }}
spec:
  replicas: {{ .Values.controller.replicas }}
  # The old pod is told to stop first: Kamus's controller would strip new values from Secrets.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- include "kamus.pod" (merge (dict "args" $args "mountToken" true) $it) | nindent 2 }}
---
apiVersion: v1
kind: Service
{{ include "kamus.metadata" (merge (dict "annotations" .Values.service.annotations) $it) }}
spec:
  # /readyz and /metrics matter most while the controller is not ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "kamus.selector" $it | nindent 4 }}
  ports:
    - {name: http, port: 9999, targetPort: http}
