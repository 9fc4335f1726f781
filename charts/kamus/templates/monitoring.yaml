{{- $it := dict "root" $ "component" "controller" }}
{{- $name := include "kamus.name" $ }}
{{- $labels := include "kamus.labels" $it | fromYaml }}
{{- $metadata := dict "namespace" .Release.Namespace "labels" (mergeOverwrite $labels .Values.monitoring.labels) }}

{{- if .Values.monitoring.serviceMonitor }}
{{- if and .Values.networkPolicy.enabled (not .Values.networkPolicy.metricsFrom) }}
  {{- fail "The NetworkPolicy would keep Prometheus out. Name it in networkPolicy.metricsFrom." }}
{{- end }}
{{- range $component := include "kamus.components" $ | fromJsonArray }}
{{- $own := get $.Values $component }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (dict "name" (printf "%s-%s" $name $component)) $metadata | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "kamus.selector" (dict "root" $ "component" $component) | nindent 6 }}
  endpoints:
    {{- /* The pod's own port, so that a login proxy is not in the way. */}}
    - targetPort: 9999
      {{- if dig "tls" "secretName" "" $own }}
      scheme: https
      # Its certificate names the Service, and Prometheus calls the pod.
      tlsConfig: {insecureSkipVerify: true}
      {{- end }}
{{- end }}
{{- end }}

{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (dict "name" $name) $metadata | toYaml | nindent 2 }}
spec:
  {{- /* Or the leader of another installation would silence that alert. */}}
  {{- $ours := printf "kamus_leader{namespace=%q}" .Release.Namespace }}
  {{- .Files.Get "files/alerts.yaml" | replace "kamus_leader" $ours | nindent 2 }}
{{- end }}

{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- /* Grafana's sidecar loads the ConfigMaps with this label. */}}
  {{- merge (dict "name" (printf "%s-dashboard" $name) "labels" (dict "grafana_dashboard" "1")) $metadata | toYaml | nindent 2 }}
data:
  kamus.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
