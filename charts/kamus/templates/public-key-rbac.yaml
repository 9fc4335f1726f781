{{- if .Values.controller.publishPublicKey }}
{{- $name := printf "%s-public-key-reader" (include "kamus.name" $) }}
{{ include "kamus.role" (dict "root" $ "component" "controller" "name" $name "subjects" .Values.controller.publicKeyReaders "features" (list "sealing") "place" "home" "namespace" .Release.Namespace) }}
{{- end }}
