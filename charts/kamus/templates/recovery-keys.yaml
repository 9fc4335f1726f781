{{- with .Values.recoveryKeys }}
apiVersion: v1
kind: ConfigMap
{{ include "kamus.metadata" (dict "root" $ "component" "recovery-keys") }}
data:
  keys: {{ join "\n" . | toJson }}
{{- end }}
