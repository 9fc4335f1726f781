{{- if .Values.controller.publishPublicKey }}
{{- $name := printf "%s-public-key-reader" (include "kamus.name" $) }}
{{ include "kamus.role" (dict "root" $ "component" "controller" "name" $name "subjects" (include "kamus.publicKeyReaders" $ | fromJsonArray) "features" (list "sealing") "place" "home" "namespace" .Release.Namespace) }}
{{- end }}
