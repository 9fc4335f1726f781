{{- $own := .Values.encryptor }}
{{- if $own.enabled }}
{{- $it := dict "root" $ "component" "encryptor" }}
{{- if and $own.usePublicKey (not .Values.controller.publishPublicKey) }}
  {{- fail "encryptor.usePublicKey needs controller.publishPublicKey. Set encryptor.enabled=false, or give the encryptor the keys with encryptor.usePublicKey=false." }}
{{- end }}
# It has no role. It exists so that a cloud identity can be limited to encrypting.
apiVersion: v1
kind: ServiceAccount
{{ include "kamus.metadata" (merge (dict "annotations" $own.serviceAccount.annotations) $it) }}
---
{{- $port := dict "name" .Values.service.port.name "port" (int .Values.service.port.value) "targetPort" ($own.proxyPort | default 9999) }}
{{ include "kamus.api" (merge (dict "own" $own "port" $port "mountToken" $own.automountServiceAccountToken) $it) }}
{{- end }}
