{{- $own := .Values.decryptor }}
{{- if include "kamus.decryptor" $ }}
{{- /* Kamus's init containers call it over plain HTTP. */}}
{{- if not (or ($own.tls).secretName $own.allowInsecure .Values.keyManagement) }}
  {{- fail "The decryptor would get tokens and return plaintext over plain HTTP. Set decryptor.tls.secretName, or decryptor.allowInsecure=true if a mesh encrypts. If no init container needs it, set decryptor.enabled=false." }}
{{- end }}
{{- $it := dict "root" $ "component" "decryptor" }}
{{- $name := include "kamus.name" $ }}
apiVersion: v1
kind: ServiceAccount
{{ include "kamus.metadata" (merge (dict "name" $name "annotations" .Values.serviceAccount.annotations) $it) }}
{{ include "kamus.role" (merge (dict "name" $name "account" $name "features" (list "decryptor") "place" "served") $it) }}
---
{{- $args := list }}
{{- with $own.tokenAudience }}{{ $args = append $args (printf "--token-audience=%s" .) }}{{ end }}
{{- with $own.tokenCache }}{{ $args = append $args (printf "--token-cache=%s" .) }}{{ end }}
{{- $port := dict "name" "kamus-decryptor" "port" (ternary 80 443 (empty ($own.tls).secretName)) "targetPort" 9999 }}
{{ include "kamus.api" (merge (dict "own" $own "port" $port "args" $args "account" $name "mountToken" true) $it) }}
{{- end }}
