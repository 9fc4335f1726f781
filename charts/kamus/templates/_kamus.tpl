{{/* `keyManagement`, as the settings that Kamus's chart made of it. Each takes $. */}}

{{/* The environment, as JSON. */}}
{{- define "kamus.oldSettings" -}}
{{- $old := .Values.keyManagement }}
{{- $provider := $old.provider | default "AESKey" }}
{{- $settings := dict "KeyManagement__Provider" $provider }}
{{- $named := dict }}
{{- if eq $provider "AESKey" }}
  {{- $derives := ($old.AES | default dict).useKeyDerivation | default false }}
  {{- $_ := set $settings "KeyManagement__AES__UseKeyDeriviation" (toString $derives) }}
{{- else if eq $provider "AwsKms" }}
  {{- $aws := $old.awsKms | default dict }}
  {{- $named = dict "AWS_REGION" $aws.region "KeyManagement__AwsKms__Region" $aws.region "KeyManagement__AwsKms__CmkPrefix" $aws.cmkPrefix "KeyManagement__AwsKms__AutomaticKeyRotation" $aws.enableAutomaticKeyRotation }}
{{- else if eq $provider "GoogleKms" }}
  {{- $gcp := $old.googleKms | default dict }}
  {{- $named = dict "KeyManagement__GoogleKms__ProjectId" $gcp.projectId "KeyManagement__GoogleKms__Location" $gcp.location "KeyManagement__GoogleKms__KeyRingName" $gcp.keyRing }}
  {{- if or $gcp.credentials $old.secretName }}
    {{- $_ := set $named "GOOGLE_APPLICATION_CREDENTIALS" "/etc/kamus/legacy/googlecloudcredentials.json" }}
  {{- end }}
{{- else }}
  {{- $azure := $old.azureKeyVault | default dict }}
  {{- $named = dict "KeyManagement__KeyVault__Name" $azure.keyVaultName "ActiveDirectory__ClientId" $azure.clientId }}
{{- end }}
{{- range $name, $value := $named }}{{ with $value }}{{ $_ := set $settings $name (toString .) }}{{ end }}{{ end }}
{{- toJson $settings }}
{{- end }}

{{/* Kamus's chart put these in a ConfigMap. As JSON. */}}
{{- define "kamus.oldAwsCredentials" -}}
{{- $aws := (.Values.keyManagement).awsKms | default dict }}
{{- $credentials := dict }}
{{- range $name, $value := dict "KeyManagement__AwsKms__Key" $aws.key "KeyManagement__AwsKms__Secret" $aws.secret }}
  {{- with $value }}{{ $_ := set $credentials $name (b64enc .) }}{{ end }}
{{- end }}
{{- toJson $credentials }}
{{- end }}

{{/* appsettings.secrets.json. A release that set no key has Kamus's published default. */}}
{{- define "kamus.oldSecretsFile" -}}
{{- $old := .Values.keyManagement }}
{{- if eq ($old.provider | default "AESKey") "AESKey" }}
  {{- $key := ($old.AES | default dict).key | default "rWnWbaFutavdoeqUiVYMNJGvmjQh31qaIej/vAxJ9G0=" }}
  {{- dict "KeyManagement" (dict "AES" (dict "Key" $key)) | toJson }}
{{- else if eq $old.provider "AzureKeyVault" }}
  {{- dict "ActiveDirectory" (dict "ClientSecret" ($old.azureKeyVault).clientSecret) | toJson }}
{{- else }}
  {{- dict | toJson }}
{{- end }}
{{- end }}

{{/* The AES key in such a file. Takes its text. */}}
{{- define "kamus.oldAesKey" -}}
{{ fromJson . | dig "KeyManagement" "AES" "Key" "" | nospace }}
{{- end }}
