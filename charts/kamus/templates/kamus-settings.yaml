{{- if .Values.keyManagement }}
{{- $name := include "kamus.name" $ }}

{{- if not .Values.keyManagement.secretName }}
---
# It may be the only copy of the old key, so no uninstall or prune removes it.
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" "kustomize.toolkit.fluxcd.io/prune" "disabled" }}
apiVersion: v1
kind: Secret
{{ include "kamus.metadata" (dict "root" $ "component" "controller" "name" $name "annotations" $keep) }}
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
