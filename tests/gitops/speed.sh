# shellcheck shell=bash
# How long each tool takes for 1,000 new objects of five values, from its start until their Secrets exist.

declare app product

# Each has its name, and the same five values.
plain_secrets() {
  for number in $(seq "$1"); do
    echo ---
    echo "{\"apiVersion\": \"v1\", \"kind\": \"Secret\", \"metadata\": {\"name\": \"db-$number\", \"namespace\": \"$app\"},
      \"stringData\": {$(printf '"%s": "a password of the usual length",' a b c d e | sed 's/,$//')}}"
  done
}

# The other tools keep no cache of values, so one object under 1,000 names costs them the same.
renamed() {
  local object
  object=$(cat)
  for number in {1..1000}; do printf -- '---\n%s\n' "${object//db-1/db-$number}"; done
}

secret_count() {
  kubectl get --raw "/api/v1/namespaces/$app/secrets?limit=1" | grep -oP '"remainingItemCount":\K\d+' || true
}

# measure LABEL SERVER RESOURCE_PATH ROUNDS COMMAND..., with the objects in $HOME/SERVER.yaml.
measure() {
  local began
  for _ in $(seq "$4"); do
    kubectl create -f "$HOME/$2.yaml" >/dev/null
    began=$EPOCHREALTIME
    "${@:5}"
    until [[ $(secret_count) == 999 ]]; do sleep 0.25; done
    awk -v label="$1" -v began="$began" -v now="$EPOCHREALTIME" \
      '/VmHWM/ { printf "%s: %.1f s, %.0f MiB\n", label, now - began, $2 / 1024 }' "/proc/$(<"$HOME/$2.pid")/status"
    stop "$2"
    kubectl delete --raw "/apis/${3%/*}/namespaces/$app/${3##*/}" >/dev/null
    kubectl delete --raw "/api/v1/namespaces/$app/secrets" >/dev/null
  done
}

scenario_speed() {
  kubectl create namespace "$app" >/dev/null
  kubectl apply -f "$product/crd/kamussecrets.yaml" >/dev/null
  kamus public-key --key "file:$HOME/kamus.key" >"$HOME/kamus.pub"
  plain_secrets 1000 | kamus seal --public-key "$HOME/kamus.pub" >"$HOME/kamus.yaml" 2>/dev/null
  start_sealed_secrets
  eventually '' curl -fsS -o "$HOME/sealed.crt" http://127.0.0.1:8200/v1/cert.pem
  stop sealed
  plain_secrets 1 | kubeseal --cert "$HOME/sealed.crt" --scope namespace-wide | renamed >"$HOME/sealed.yaml"
  echo "{apiVersion: isindir.github.com/v1alpha3, kind: SopsSecret, metadata: {name: db-1, namespace: $app},
    spec: {secretTemplates: [{name: db-1, stringData: $(plain_secrets 1 | grep -oP '"stringData": \K.*(?=})')}]}}" | sops_encrypt | renamed >"$HOME/sops.yaml"

  measure kamus-rs kamus soluto.com/v1alpha2/kamussecrets 3 serve kamus kamus controller --key "file:$HOME/kamus.key" --rollouts --no-public-key
  measure 'The SOPS operator' sops isindir.github.com/v1alpha3/sopssecrets 3 start_sops_operator
  measure 'Sealed Secrets, raised' sealed bitnami.com/v1alpha1/sealedsecrets 3 start_sealed_secrets --kubeclient-qps 10000 --kubeclient-burst 10000
  measure 'Sealed Secrets' sealed bitnami.com/v1alpha1/sealedsecrets 1 start_sealed_secrets
}
