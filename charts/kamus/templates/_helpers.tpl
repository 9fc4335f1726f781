{{/* Unless it says otherwise, a helper takes (dict "root" $ "component" NAME). The first takes $. */}}

{{- define "kamus.name" -}}
{{ .Values.nameOverride | default "kamus" }}
{{- end }}

{{- define "kamus.fullname" -}}
{{ include "kamus.name" .root }}-{{ .component }}
{{- end }}

{{/* The same as in Kamus's chart: a Deployment's selector cannot change in an upgrade. */}}
{{- define "kamus.selector" -}}
app: {{ include "kamus.name" .root | quote }}
release: {{ .root.Release.Name | quote }}
component: {{ .component }}
{{- end }}

{{- define "kamus.labels" -}}
{{ include "kamus.selector" . }}
app.kubernetes.io/name: {{ include "kamus.name" .root | quote }}
app.kubernetes.io/component: {{ .component }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
{{- end }}

{{/* Optional: name, namespace, annotations. */}}
{{- define "kamus.metadata" -}}
metadata:
  name: {{ .name | default (include "kamus.fullname" .) | quote }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  labels:
    {{- include "kamus.labels" . | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* "decryptor" if there is one. Whoever has configured it, or comes from Kamus, counts on it. Takes $. */}}
{{- define "kamus.decryptor" -}}
{{- $own := .Values.decryptor }}
{{- $isImplied := or .Values.keyManagement .Values.serviceAccount.annotations .Values.networkPolicy.decryptorFrom ($own.tls).secretName $own.allowInsecure $own.rateLimit $own.tokenAudience $own.tokenCache }}
{{- if ternary $own.enabled $isImplied (kindIs "bool" $own.enabled) }}decryptor{{ end }}
{{- end }}

{{/* Those that are enabled, as JSON. Takes $. */}}
{{- define "kamus.components" -}}
{{ compact (list "controller" (ternary "encryptor" "" .Values.encryptor.enabled) (include "kamus.decryptor" .)) | toJson }}
{{- end }}

{{/* An admission policy's binding, and the policy up to its spec. Also takes purpose. */}}
{{- define "kamus.policy" -}}
{{- $name := printf "%s-%s.%s" (include "kamus.name" .root) .purpose .root.Release.Namespace }}
{{- $metadata := dict "name" $name "labels" (include "kamus.labels" . | fromYaml) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- toYaml $metadata | nindent 2 }}
{{- end }}
