{{- if .Values.keyManagement }}
{{- $name := include "kamus.name" $ }}

{{- if not .Values.keyManagement.secretName }}
---
# Helm deletes it unless it is rendered, and it may be the only copy of the old key.
apiVersion: v1
kind: Secret
{{ include "kamus.metadata" (dict "root" $ "component" "controller" "name" $name) }}
type: Opaque
data:
  appsettings.secrets.json: {{ include "kamus.oldSecretsFile" $ | b64enc | quote }}
  {{- with (.Values.keyManagement.googleKms).credentials }}
  googlecloudcredentials.json: {{ toJson . }}
  {{- end }}
{{- end }}

{{- with include "kamus.oldAwsCredentials" $ | fromJson }}
---
apiVersion: v1
kind: Secret
{{ include "kamus.metadata" (dict "root" $ "component" "controller" "name" (printf "%s-aws" $name)) }}
type: Opaque
data:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
