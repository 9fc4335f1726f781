{{- /*
Refuses, before anything is changed, an upgrade that would lose something.
Helm renders this file first, because its name sorts last. `lookup` finds nothing under
`helm template`, so there only the values are checked.
*/}}
{{- $values := .Values }}
{{- if not (and (hasKey $values "keySecret") (hasKey $values "admissionPolicies")) }}
  {{- fail "--reuse-values brings the defaults of an earlier chart in place of this chart's. Pass --reset-then-reuse-values instead, or save your own with `helm get values RELEASE -o yaml > values.yaml`, and pass that with -f." }}
{{- end }}

{{- $name := include "kamus.name" $ }}
{{- $namespace := .Release.Namespace }}
{{- $problems := list }}

{{- /* By their selectors, because nameOverride may have changed. */}}
{{- $liveName := $name }}
{{- $pods := dict "controller" dict "encryptor" dict "decryptor" dict }}
{{- range (lookup "apps/v1" "Deployment" $namespace "").items }}
  {{- $labels := .spec.selector.matchLabels | default dict }}
  {{- $isOurs := and (eq (get $labels "release") $.Release.Name) (hasKey $pods (get $labels "component")) }}
  {{- if and $isOurs (eq .metadata.name (printf "%s-%s" $labels.app $labels.component)) }}
    {{- $liveName = $labels.app }}
    {{- $_ := set $pods $labels.component .spec.template.spec }}
  {{- end }}
{{- end }}
{{- $controllerPod := $pods.controller }}
{{- $encryptorPod := $pods.encryptor }}

{{- /* The CRD */}}
{{- $crd := dict }}
{{- /* Only then: whoever turns it off may have no right to read CRDs. */}}
{{- if and $controllerPod (not $values.crd.install) (contains "/kamus:controller-" (toJson $controllerPod)) }}
  {{- $crd = lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "kamussecrets.soluto.com" | dig "metadata" "annotations" dict }}
{{- end }}
{{- $ownsCrd := and (eq (get $crd "meta.helm.sh/release-name") .Release.Name) (eq (get $crd "meta.helm.sh/release-namespace") $namespace) }}
{{- if and $ownsCrd (ne (get $crd "helm.sh/resource-policy") "keep") }}
  {{- $problems = append $problems "With crd.install=false, Helm would delete Kamus's CRD, and with it every KamusSecret and its Secret. Upgrade once with crd.install=true, which protects it." }}
{{- end }}

{{- /* Kamus's images */}}
{{- $repository := $values.image.repository }}
{{- $isKamusImage := regexMatch "(^|/)soluto(/kamus)?$" $repository }}
{{- $runsKamus := false }}
{{- range $controllerPod.containers }}
  {{- $runsKamus = or $runsKamus (contains "/kamus:controller-" .image) }}
  {{- $isKamusImage = or $isKamusImage (hasPrefix (printf "%s/kamus:controller-" $repository) .image) }}
{{- end }}
{{- if or $isKamusImage $values.image.version }}
  {{- $problems = append $problems "The values still name Kamus's images. Remove image.version, and set image.repository to the whole name of your kamus-rs image, such as registry.example.com/kamus-rs." }}
{{- end }}

{{- /* The names */}}
{{- if and $runsKamus (ne $liveName $name) }}
  {{- $problems = append $problems (printf "Pods would lose the Service %s-decryptor. Set nameOverride=%s." $liveName $liveName) }}
{{- end }}

{{- /* The encryptor's cloud identity */}}
{{- $hadIdentity := or $values.serviceAccount.annotations (include "kamus.oldAwsCredentials" $ | fromJson) (($values.keyManagement).googleKms).credentials ($values.keyManagement).azureKeyVault }}
{{- $hasIdentity := or $values.encryptor.serviceAccount.annotations $values.env $values.encryptor.usePublicKey $values.gcp.credentialsSecret $values.azure.credentialsSecret }}
{{- if and $runsKamus $values.encryptor.enabled (regexMatch "^(aws|gcp|azure):" (first $values.keys)) $hadIdentity (not $hasIdentity) }}
  {{- $problems = append $problems "The encryptor would have no cloud identity: it has an account of its own now, and keyManagement serves only old values. Leave encryptor.usePublicKey on, or give it one in encryptor.serviceAccount.annotations or env." }}
{{- end }}

{{- /* The decryptor */}}
{{- if and (or $pods.decryptor $values.dropKamusKey) (not (kindIs "bool" $values.decryptor.enabled)) (not (include "kamus.decryptor" $)) }}
  {{- $problems = append $problems "This release has a decryptor, which is off by default, and pods with the init container cannot start without it. To keep it, set decryptor.enabled=true, with decryptor.tls.secretName or decryptor.allowInsecure=true. To drop it, set decryptor.enabled=false." }}
{{- end }}

{{- /* The login proxy */}}
{{- $hasAirbag := false }}
{{- range $encryptorPod.containers }}{{ $hasAirbag = or $hasAirbag (eq .name "airbag") }}{{ end }}
{{- $wantsLogin := ternary $values.useAirbag $hasAirbag (hasKey $values "useAirbag") }}
{{- if and $wantsLogin $values.encryptor.enabled (not $values.encryptor.proxyPort) }}
  {{- $problems = append $problems "The encryptor would lose its login proxy (useAirbag). Add Airbag or another proxy to encryptor.extraContainers, and name its port in encryptor.proxyPort. To go without a login, set useAirbag=false." }}
{{- end }}
{{- if and $values.encryptor.proxyPort (not $values.encryptor.extraContainers) }}
  {{- $problems = append $problems "Nothing would listen on encryptor.proxyPort. Add the login proxy to encryptor.extraContainers." }}
{{- end }}

{{- /* The new key */}}
{{- if and $runsKamus (include "kamus.mountsKeys" $) (not (lookup "v1" "Secret" $namespace $values.keySecret)) }}
  {{- $problems = append $problems (printf "The new key is missing, so Kamus's controller would stop and ours could not start. Run `kamus keygen > kamus.key`, back that file up, and run `kubectl create secret generic %s --namespace %s --from-file=key=kamus.key`." $values.keySecret $namespace) }}
{{- end }}

{{- /* The old key */}}
{{- /* Kamus's chart has the settings in a ConfigMap, and this one in the pod. */}}
{{- $live := lookup "v1" "ConfigMap" $namespace (printf "%s-controller" $liveName) | dig "data" dict }}
{{- range $controllerPod.containers }}{{ range .env }}
  {{- if and .value (not (contains (toJson .name) (toJson $values.env))) }}{{ $_ := set $live .name .value }}{{ end }}
{{- end }}{{ end }}
{{- if and $live.KeyManagement__Provider (not $values.dropKamusKey) }}
  {{- $changed := list }}
  {{- $ownSecret := lookup "v1" "Secret" $namespace $liveName }}
  {{- if not $values.keyManagement }}
    {{- $changed = list (printf "keyManagement is missing; set at least keyManagement.provider=%s" $live.KeyManagement__Provider) }}
  {{- else }}
    {{- $next := include "kamus.oldSettings" $ | fromJson }}
    {{- $compared := dict "provider" "KeyManagement__Provider" }}
    {{- /* Only those of the provider in use count, whose name starts as they do. */}}
    {{- $_ := set $compared "AES.useKeyDerivation" "KeyManagement__AES__UseKeyDeriviation" }}
    {{- $_ := set $compared "awsKms.region" "KeyManagement__AwsKms__Region" }}
    {{- $_ := set $compared "awsKms.cmkPrefix" "KeyManagement__AwsKms__CmkPrefix" }}
    {{- $_ := set $compared "googleKms.projectId" "KeyManagement__GoogleKms__ProjectId" }}
    {{- $_ := set $compared "googleKms.location" "KeyManagement__GoogleKms__Location" }}
    {{- $_ := set $compared "googleKms.keyRing" "KeyManagement__GoogleKms__KeyRingName" }}
    {{- $_ := set $compared "azureKeyVault.keyVaultName" "KeyManagement__KeyVault__Name" }}
    {{- range $value, $setting := $compared }}
      {{- $isInUse := or (eq $value "provider") (hasPrefix (lower (trunc 3 $value)) (lower $live.KeyManagement__Provider)) }}
      {{- if and $isInUse (get $live $setting) (ne (get $live $setting | lower) (get $next $setting | lower)) }}
        {{- $changed = append $changed (printf "keyManagement.%s was %s" $value (get $live $setting)) }}
      {{- end }}
    {{- end }}

    {{- $liveFile := "" }}
    {{- range $controllerPod.volumes }}{{ if eq .name "secret-volume" }}
      {{- $liveFile = lookup "v1" "Secret" $namespace .secret.secretName | dig "data" "appsettings.secrets.json" "" | b64dec }}
    {{- end }}{{ end }}
    {{- $nextFile := include "kamus.oldSecretsFile" $ }}
    {{- with $values.keyManagement.secretName }}
      {{- $nextFile = lookup "v1" "Secret" $namespace . | dig "data" "appsettings.secrets.json" "" | b64dec }}
      {{- if and (eq . $liveName) (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $ownSecret | eq $.Release.Name) }}
        {{- $changed = append $changed (printf "keyManagement.secretName names the release's own Secret %s, which Helm would delete; copy it to another name" $liveName) }}
      {{- end }}
    {{- end }}
    {{- $liveKey := include "kamus.oldAesKey" $liveFile }}
    {{- if and $liveKey (ne $liveKey (include "kamus.oldAesKey" $nextFile)) }}
      {{- $changed = append $changed "keyManagement.AES.key, or the Secret in keyManagement.secretName, is not the key in use" }}
    {{- end }}
  {{- end }}
  {{- with $changed }}
    {{- $problems = append $problems (printf "Kamus's old key would be lost, and its values would stop opening: %s. `helm get values %s --namespace %s` shows the values in use. Once no old value is left, set dropKamusKey=true." (join "; " .) $.Release.Name $namespace) }}
  {{- end }}
{{- end }}

{{- /* The old key, after an uninstall */}}
{{- if and $values.keyManagement (not $values.keyManagement.secretName) (not $live.KeyManagement__Provider) (not $values.dropKamusKey) }}
  {{- $kept := lookup "v1" "Secret" $namespace $name | dig "data" "appsettings.secrets.json" "" | b64dec | include "kamus.oldAesKey" }}
  {{- if and $kept (ne $kept (include "kamus.oldSecretsFile" $ | include "kamus.oldAesKey")) }}
    {{- $problems = append $problems (printf "The Secret %s holds another old key than keyManagement.AES.key, and would be overwritten. Set that value to its key, or set dropKamusKey=true." $name) }}
  {{- end }}
{{- end }}

{{- with $problems }}{{ fail (printf "\n- %s" (join "\n- " .)) }}{{ end }}
