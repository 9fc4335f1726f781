{{- $it := dict "root" $ "component" "controller" }}
{{- $name := include "kamus.fullname" $it }}
{{- $features := list "sync" "leaderElection" }}
{{- range $feature, $isOn := dict "copies" (empty .Values.controller.watchNamespaces) "publicKey" .Values.controller.publishPublicKey "rollouts" .Values.rollouts.enabled }}
  {{- if $isOn }}{{ $features = append $features $feature }}{{ end }}
{{- end }}
{{- $it = merge (dict "account" $name "features" $features) $it }}

{{- range .Values.controller.watchNamespaces | default (list "") }}
{{ include "kamus.role" (merge (dict "name" $name "place" "served" "namespace" .) $it) }}
{{- end }}
{{ include "kamus.role" (merge (dict "name" (printf "%s-home" $name) "place" "home" "namespace" .Release.Namespace) $it) }}
