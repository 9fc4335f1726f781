{{- /*
The CRD is a template, and not in crds/, so that upgrades update it, and so that an upgrade from
Kamus's chart doesn't delete it. Its annotations keep Helm, Argo CD and Flux from deleting it.
*/}}
{{- if .Values.crd.install }}
{{ .Files.Get "files/kamussecrets.yaml" }}
{{- if .Values.admissionPolicies.enabled }}
---
{{ .Files.Get "files/crd-policy.yaml" }}
{{- end }}
{{- else if .Values.admissionPolicies.enabled }}
{{- /* The CRD's own policy may come in one bundle with it, and then goes with a first `kubectl delete`. */}}
{{ .Files.Get "files/crd-policy.yaml" | replace ": kamus-crd\n" (printf ": kamus-crd.%s\n" .Release.Namespace) }}
{{- end }}
