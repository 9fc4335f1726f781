{{- /* The policy for the CRD is in crd.yaml. `kamus doctor` looks for all three by their names. */}}
{{- if .Values.admissionPolicies.enabled }}
{{- $it := dict "root" $ "component" "controller" }}
{{- $namespace := .Release.Namespace }}

{{- if .Values.controller.publishPublicKey }}
{{ include "kamus.policy" (merge (dict "purpose" "public-key") $it) }}
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote $namespace }}}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
        resourceNames: [kamus-public-key]
        operations: [CREATE, UPDATE]
  validations:
    # The garbage collector ends a deletion by removing its finalizer.
    - expression: >-
        request.userInfo.username == 'system:serviceaccount:{{ $namespace }}:{{ include "kamus.fullname" $it }}' ||
        (oldObject != null && has(oldObject.metadata.deletionTimestamp) &&
        object.?data == oldObject.?data && object.?binaryData == oldObject.?binaryData &&
        object.?immutable == oldObject.?immutable)
      reason: Forbidden
      message: >-
        Only the controller may write kamus-public-key, since it says who can read new secrets. To
        renew the key, delete this ConfigMap. To add a recovery key, set the chart's recoveryKeys.
{{- end }}

{{- $users := list }}
{{- $groups := list }}
{{- range .Values.admissionPolicies.trustedAuthors }}
  {{- if eq .kind "Group" }}
    {{- $groups = append $groups .name }}
  {{- else if eq .kind "User" }}
    {{- $users = append $users .name }}
  {{- else }}
    {{- $users = append $users (printf "system:serviceaccount:%s:%s" (required "a ServiceAccount in admissionPolicies.trustedAuthors needs its namespace" .namespace) .name) }}
  {{- end }}
{{- end }}
{{- /* Each is a way to read a namespace's Secrets. */}}
{{- $ways := list "get /secrets" "create /pods" "create apps/deployments" "create apps/statefulsets" "create apps/daemonsets" "create apps/replicasets" "create batch/jobs" "create batch/cronjobs" "list /secrets" }}
{{ include "kamus.policy" (merge (dict "purpose" "authors") $it) }}
spec:
  matchConstraints:
    {{- with .Values.controller.watchNamespaces }}
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}]
    {{- end }}
    resourceRules:
      - apiGroups: [soluto.com]
        apiVersions: ["*"]
        resources: [kamussecrets]
        operations: [CREATE, UPDATE]
  # One expression cannot afford three checks. A variable is evaluated only if it is needed.
  variables:
    - name: trusted
      expression: {{ printf "request.userInfo.username in %s || request.userInfo.?groups.orValue([]).exists(group, group in %s)" (toJson $users) (toJson $groups) | toJson }}
    {{- $names := list "variables.trusted" }}
    {{- range $ways }}
    {{- $part := regexSplit "[ /]" . 3 }}
    {{- $name := printf "may%s%s" (title (first $part)) (title (last $part)) }}
    {{- $names = append $names (print "variables." $name) }}
    - name: {{ $name }}
      expression: authorizer.group('{{ index $part 1 }}').resource('{{ last $part }}').namespace(request.namespace).check('{{ first $part }}').allowed()
    {{- end }}
  validations:
    - expression: {{ join " || " $names }}
      reason: Forbidden
      message: >-
        Whoever writes a KamusSecret can learn the values of its namespace, so you must be allowed to
        get its Secrets, or to create a workload there. Otherwise, ask to be added to
        admissionPolicies.trustedAuthors in the kamus chart.
{{- end }}
