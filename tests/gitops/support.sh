# shellcheck shell=bash
# A Git repository on loopback, the other tools' servers, and waits.

url=http://127.0.0.1:8000/repo.git
declare app product

fail() {
  echo "FAILED: $*" >&2
  kubectl get -n "$app" kamussecrets,secrets,pods >&2
  kubectl get --ignore-not-found "kustomization/$app" "application/$app" -o 'jsonpath={.items[*].status}' | cut -c1-2500 >&2
  grep -ihE 'error|fatal' "$HOME"/*.log | tail -n 5 | cut -c1-400 >&2
  exit 1
}

# Waits until a command prints exactly the first argument.
eventually() {
  local expected=$1 found deadline=$((SECONDS + 90))
  shift
  until found=$("$@" 2>"$HOME/last.log") && [[ $found == "$expected" ]]; do
    ((SECONDS < deadline)) || fail "$* gave '$found', and not '$expected'"
    sleep 0.5
  done
}

# field NAMESPACE OBJECT JSONPATH
field() { kubectl get -n "$1" "$2" --ignore-not-found -o "jsonpath=$3"; }
value() { field "$1" "secret/$2" "{.data.$3}" | base64 -d; }
reason() { field "$1" "kamussecret/$2" '{.status.conditions[?(@.type=="Ready")].reason}'; }
rollouts_of() { for name; do kubectl get replicasets -n "$app" -l "app=$name" -o name | wc -l; done | xargs; }

# serve NAME COMMAND...; does nothing if it runs already.
serve() {
  [[ ! -e $HOME/$1.pid ]] || return 0
  "${@:2}" >>"$HOME/$1.log" 2>&1 &
  echo $! >"$HOME/$1.pid"
}

stop() {
  local pid
  pid=$(<"$HOME/$1.pid")
  kill -KILL "$pid"
  wait "$pid" 2>/dev/null || true
  rm "$HOME/$1.pid"
}

start_sealed_secrets() {
  local account=/var/run/secrets/kubernetes.io/serviceaccount server
  server=$(kubectl config view -o 'jsonpath={.clusters[0].cluster.server}')
  server=${server#https://}
  # Sealed Secrets knows only a pod's way in. The node's /var/run is its own.
  mkdir -p "$account"
  cp "$KAMUS_NODE/ca.crt" "$account"
  kubectl config view --raw -o 'jsonpath={.users[0].user.token}' >"$account/token"
  KUBERNETES_SERVICE_HOST=${server%:*} KUBERNETES_SERVICE_PORT=${server#*:} POD_NAMESPACE=default \
    serve sealed sealed-secrets --listen-addr 127.0.0.1:8200 --listen-metrics-addr 127.0.0.1:8201 "$@"
}

start_sops_operator() { serve sops sops-secrets-operator --metrics-bind-address 0 --health-probe-bind-address 127.0.0.1:8202; }

sops_encrypt() {
  sops encrypt --age "$(age-keygen -y "$SOPS_AGE_KEY_FILE")" --encrypted-regex '^stringData$' --input-type yaml --output-type yaml /dev/stdin
}

prepare() {
  product=$1 HOME=$(mktemp -d)
  export SOPS_AGE_KEY_FILE=$HOME/age.agekey
  unset KAMUS_KEY RUST_LOG "${!HELM_@}"
  kubectl apply --server-side -f "$2" >/dev/null
  age-keygen -o "$SOPS_AGE_KEY_FILE" 2>/dev/null
  kamus keygen >"$HOME/kamus.key"
  kubectl create namespace kamus
  set_key "$HOME/kamus.key"
  git config --global user.name test
  git config --global user.email test@example.com
  git init -q -b main "$HOME/repo"
  cd "$HOME/repo" || exit
  git remote add origin "$url"
  cp -r "$product/charts" .
  commit
  serve git python3 "$product/tests/gitops/git_server.py" 8000
}

set_key() {
  kubectl create secret generic kamus-key -n kamus --from-file "key=$1" --dry-run=client -o yaml | kubectl apply -f - >/dev/null
}

commit() { git add -A && git commit -q --allow-empty -m change; }

# seal FILE KEY=VALUE [FLAG...], in the scenario's folder and namespace.
seal() { kamus seal -n "$app" --into "$app/$1.yaml" --from-literal "$2" "${@:3}" 2>/dev/null; }

# namespace NAME [ANNOTATIONS]
namespace() {
  echo "{apiVersion: v1, kind: Namespace, metadata: {name: $1, annotations: {${2:-}}}}" >"$app/namespace-$1.yaml"
}

# workload NAME SECRET...; its container exits if its password is `bad`.
workload() {
  local name=$1 secret sources=
  for secret in "${@:2}"; do sources+="{secretRef: {name: $secret}},"; done
  cat <<END
apiVersion: apps/v1
kind: Deployment
metadata:
  name: $name
  namespace: $app
  annotations: {kamus.soluto.com/restart-on-change: "true"}
spec:
  minReadySeconds: 2
  selector: {matchLabels: {app: $name}}
  template:
    metadata: {labels: {app: $name}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - {name: app, image: "busybox:test", command: [sh, -c, 'env | grep -x password=bad || sleep 1d'], envFrom: [$sources]}
END
}
