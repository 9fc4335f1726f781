{{/* Whether a key is a file in the Secret `keySecret`. Takes $. */}}
{{- define "kamus.mountsKeys" -}}
{{- range .Values.keys }}{{ if hasPrefix "file:/etc/kamus/keys/" . }}true{{ end }}{{ end }}
{{- end }}

{{/* A Deployment's selector and pod. Also takes mountToken, and optionally: args, account, own (the component's values). */}}
{{- define "kamus.pod" -}}
{{- $values := .root.Values }}
{{- $own := .own | default dict }}
{{- $args := list .component }}
{{- $providers := ternary (dict "mounts" list "labels" dict) (include "kamus.providers" . | fromJson) ($own.usePublicKey | default false) }}
{{- $mounts := $providers.mounts }}
{{- $annotations := deepCopy ($values.pod.annotations | default dict) }}

{{- if $own.usePublicKey }}
  {{- $args = append $args "--public-key=/etc/kamus/public/key" }}
  {{- $mounts = append $mounts (dict "volume" "public-key" "configMap" "kamus-public-key" "path" "/etc/kamus/public") }}
{{- else }}
  {{- range $values.keys }}
    {{- $args = append $args (printf "--key=%s" .) }}
  {{- end }}
  {{- if include "kamus.mountsKeys" .root }}
    {{- $mounts = append $mounts (dict "volume" "keys" "secret" $values.keySecret "path" "/etc/kamus/keys") }}
  {{- end }}
{{- end }}
{{- if ne .component "encryptor" }}
  {{- range $values.allowPrefixes }}
    {{- $args = append $args (printf "--allow-prefix=%s" .) }}
  {{- end }}
{{- end }}

{{- /* Here and not in a ConfigMap: writing those is a lesser right than reading the key. */}}
{{- if or (eq .component "encryptor") (and (eq .component "controller") $values.controller.publishPublicKey) }}
  {{- range $values.recoveryKeys }}
    {{- $args = append $args (printf "--recovery-key=%s" (nospace .)) }}
  {{- end }}
{{- end }}

{{- $opensOldValues := and $values.keyManagement (ne .component "encryptor") }}
{{- if $opensOldValues }}
  {{- $args = append $args "--legacy-settings=/etc/kamus/legacy/appsettings.secrets.json" }}
  {{- $name := $values.keyManagement.secretName | default (include "kamus.name" .root) }}
  {{- /* The volume's name is Kamus's, so that the next upgrade finds the old key in the same way. */}}
  {{- $mounts = append $mounts (dict "volume" "secret-volume" "secret" $name "path" "/etc/kamus/legacy") }}
  {{- /* The Secrets among these settings are read only at start. */}}
  {{- $_ := set $annotations "checksum/config" ($values.keyManagement | toJson | sha256sum) }}
{{- end }}

{{- with $own.rateLimit }}{{ $args = append $args (printf "--rate-limit=%d" (int .)) }}{{ end }}

{{- $scheme := "HTTP" }}
{{- with dig "tls" "secretName" "" $own }}
  {{- $scheme = "HTTPS" }}
  {{- $args = concat $args (list "--tls-cert=/etc/kamus/tls/tls.crt" "--tls-key=/etc/kamus/tls/tls.key") }}
  {{- $mounts = append $mounts (dict "volume" "tls" "secret" . "path" "/etc/kamus/tls") }}
{{- end -}}

selector:
  matchLabels:
    {{- include "kamus.selector" . | nindent 4 }}
template:
  metadata:
    labels:
      {{- merge (include "kamus.labels" . | fromYaml) $providers.labels $values.pod.labels | toYaml | nindent 6 }}
    {{- with $annotations }}
    annotations:
      {{- toYaml . | nindent 6 }}
    {{- end }}
  spec:
    serviceAccountName: {{ .account | default (include "kamus.fullname" .) | quote }}
    automountServiceAccountToken: {{ .mountToken }}
    enableServiceLinks: false
    {{- $security := $values.securityContext | default dict }}
    securityContext:
      {{- mergeOverwrite (dict "seccompProfile" (dict "type" "RuntimeDefault")) $security | toYaml | nindent 6 }}
    {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
    {{- with get $values $field }}
    {{ $field }}: {{ toJson . }}
    {{- end }}
    {{- end }}
    topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector: {matchLabels: {{ include "kamus.selector" . | fromYaml | toJson }}}
    containers:
      - name: {{ .component }}
        image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default .root.Chart.AppVersion) | quote }}
        imagePullPolicy: {{ $values.image.pullPolicy }}
        args:
          {{- range concat $args (.args | default list) }}
          {{- /* The kubelet expands $(NAME) in arguments, and turns $$ back into $. */}}
          - {{ replace "$" "$$" . | toJson }}
          {{- end }}
        env:
          - name: RUST_LOG
            value: {{ $values.logLevel | toJson }}
          {{- if $opensOldValues }}
          {{- /* Nor are these in a ConfigMap, whose writer could then set any variable. */}}
          {{- $settings := include "kamus.oldSettings" .root | fromJson }}
          {{- with and (eq .component "controller") $values.controller.reconciliationIntervalInSeconds }}
            {{- /* Passed on so that the controller says that it is ignored. */}}
            {{- $_ := set $settings "Controller__ReconciliationIntervalInSeconds" (toString .) }}
          {{- end }}
          {{- range concat $providers.env ($values.env | default list) }}{{ $_ := unset $settings .name }}{{ end }}
          {{- range $name, $value := $settings }}
          - {name: {{ $name }}, value: {{ replace "$" "$$" $value | toJson }}}
          {{- end }}
          {{- end }}
          {{- with $providers.env }}
          {{- toYaml . | nindent 10 }}
          {{- end }}
          {{- with $values.env }}
          {{- toYaml . | nindent 10 }}
          {{- end }}
        {{- if and $opensOldValues (include "kamus.oldAwsCredentials" .root | fromJson) }}
        envFrom:
          - secretRef: {name: {{ include "kamus.name" .root }}-aws}
        {{- end }}
        ports:
          - {name: http, containerPort: 9999}
        livenessProbe:
          httpGet: {path: /healthz, port: 9999, scheme: {{ $scheme }}}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: 9999, scheme: {{ $scheme }}}
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          {{- include "kamus.resources" .root | nindent 10 }}
        securityContext:
          {{- /* Here and not on the pod, where it would stop a login proxy that runs as root. */}}
          {{- if not (or (hasKey $security "runAsNonRoot") (eq (toString $security.runAsUser) "0")) }}
          runAsNonRoot: true
          {{- end }}
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        {{- with $mounts }}
        volumeMounts:
          {{- range . }}
          - {name: {{ .volume }}, mountPath: {{ .path }}, readOnly: true}
          {{- end }}
        {{- end }}
      {{- with $own.extraContainers }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
    {{- if or $mounts $own.extraVolumes }}
    volumes:
      {{- range $mounts }}
      - name: {{ .volume }}
        {{- if .configMap }}
        configMap: {name: {{ .configMap }}}
        {{- else if .audience }}
        projected:
          sources: [{serviceAccountToken: {path: token, audience: {{ toJson .audience }}, expirationSeconds: 3600}}]
        {{- else }}
        # 0444, because the pod's UID isn't known.
        secret: {secretName: {{ .secret | quote }}, defaultMode: 292}
        {{- end }}
      {{- end }}
      {{- with $own.extraVolumes }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
    {{- end }}
{{- end }}

{{/* A fixed default limit would clash with a larger request, so it follows the request. Takes $. */}}
{{- define "kamus.resources" -}}
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- if .Values.keyManagement }}
  {{- /* A values file from Kamus counts on the limits of Kamus's chart. */}}
  {{- $resources = merge $resources (dict "limits" (dict "cpu" "500m" "memory" "600Mi")) }}
{{- end }}
{{- with ($resources.requests | default dict).memory }}
  {{- $_ := set $resources "limits" (merge ($resources.limits | default dict) (dict "memory" .)) }}
{{- end }}
{{- toYaml $resources }}
{{- end }}
