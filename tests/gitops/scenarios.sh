# shellcheck shell=bash
# What scripts/test-gitops runs. Each scenario has a folder and a namespace, both named $app.

# shellcheck source=tests/gitops/support.sh
source "$(dirname "${BASH_SOURCE[0]}")/support.sh"
# shellcheck source=tests/gitops/deployers.sh
source "$(dirname "${BASH_SOURCE[0]}")/deployers.sh"
# shellcheck source=tests/gitops/speed.sh
source "$(dirname "${BASH_SOURCE[0]}")/speed.sh"

# The first deployer installs the chart. A scenario that names none runs under Flux.
run_scenario() {
  app=${1//_/-} deployer=flux
  if [[ $1 == speed ]]; then
    scenario_speed
    return
  fi
  [[ $1 != argo_* ]] || deployer=argo
  "${deployer}_start"
  kubectl get -n kamus deployment/kamus-controller >/dev/null 2>&1 || "${deployer}_install"
  kubectl wait -n kamus configmap/kamus-public-key --for create --timeout 2m >/dev/null
  mkdir "$app"
  namespace "$app"
  commit
  "${deployer}_deploy"
  "scenario_${1#"${deployer}_"}"
  "${deployer}_remove"
}

# Commits, and waits until the deployer has applied that and is green, or red.
push() {
  commit
  eventually "$1" "${deployer}_state"
}

scenario_life() {
  namespace "$app" "kamus.soluto.com/share-with: $app-jobs"
  namespace "$app-jobs" "kamus.soluto.com/accept-copies-from: $app"
  seal db password=1 --from-literal spare=1
  echo "copyTo: [$app-jobs]" >>"$app/db.yaml"
  seal extra merged=1
  echo 'target: {name: theirs, mode: Merge}' >>"$app/extra.yaml"
  echo "{apiVersion: v1, kind: Secret, data: {own: MQ==}, metadata: {name: theirs, namespace: $app,
    annotations: {kamus.soluto.com/allow-merge: extra}}}" >"$app/theirs.yaml"
  push green
  eventually 1 value "$app-jobs" db password
  eventually 1 value "$app" theirs merged
  local uid version
  uid=$(field "$app-jobs" secret/db '{.metadata.uid}') version=$(field "$app" secret/theirs '{.metadata.resourceVersion}')

  seal db password=2 --remove spare
  push green
  eventually '{"password":"Mg=="}' field "$app-jobs" secret/db '{.data}'
  eventually "$uid" field "$app-jobs" secret/db '{.metadata.uid}'
  eventually "$version" field "$app" secret/theirs '{.metadata.resourceVersion}'

  echo 'suspend: true' >>"$app/db.yaml"
  seal db password=3
  push red
  eventually Suspended reason "$app" db
  sed -i /^suspend/d "$app/db.yaml"
  push green
  eventually 3 value "$app" db password

  { sed 's/name: db$/name: database/' "$app/db.yaml" && echo 'target: {name: db, adopt: IfIdentical}'; } >"$app/database.yaml"
  push green
  mv "$app/database.yaml" "$app/db.yaml"
  push green
  seal db password=4
  push green
  eventually "$uid NA==" field "$app-jobs" secret/db '{.metadata.uid} {.data.password}'

  sed -i 's/{name: db,/{name: renamed,/' "$app/db.yaml"
  push green
  eventually 4 value "$app-jobs" renamed password
  eventually '' value "$app-jobs" db password
  rm "$app"/{db,extra}.yaml
  push green
  eventually '' value "$app-jobs" renamed password
  eventually '{"own":"MQ=="}' field "$app" secret/theirs '{.data}'
}

scenario_restarts() {
  seal db password=1
  workload api db >"$app/api.yaml"
  workload web db >"$app/web.yaml"
  push green
  seal db password=2
  push green
  kamus list -n "$app" --stale --wait 2m >/dev/null 2>&1
  eventually '2 2' rollouts_of api web

  eventually '' eval "kamus doctor -n $app | grep 'staged restart' || true"
  seal db password=bad
  push red
  eventually RestartFailed reason "$app" db
  eventually '3 2' rollouts_of api web
  echo 'onRestartFailure: Rollback' >>"$app/db.yaml"
  seal db password=3
  push green
  eventually 4 field "$app" kamussecret/db '{.status.rollback.passedGeneration}'
  eventually '4 3' rollouts_of api web

  seal db password=bad
  push red
  eventually RolledBack reason "$app" db
  eventually 3 value "$app" db password
  eventually '6 3' rollouts_of api web
  seal db password=3
  push green
  push green
  eventually '6 3' rollouts_of api web
}

scenario_waves() {
  later() { echo "{apiVersion: v1, kind: ConfigMap, data: {a: '$1'}, metadata: {name: later, annotations: {argocd.argoproj.io/sync-wave: '1'}}}" >"$app/later.yaml"; }
  local round=0 fault
  seal db password=1
  later 0
  push green
  for fault in 'suspend: true' 'copyTo: [default]'; do
    echo "$fault" >>"$app/db.yaml"
    later $((++round))
    commit
    eventually Degraded eval "argo_state >/dev/null; field default application/$app '{.status.health.status}'"
    sed -i '$d' "$app/db.yaml"
    push green
    eventually "$round" field "$app" configmap/later '{.data.a}'
  done
}

# Helm owns the workload, and corrects drift.
scenario_helm_release() {
  mkdir -p "charts/$app/templates"
  echo "{apiVersion: v2, name: $app, version: 1.0.0}" >"charts/$app/Chart.yaml"
  workload api db >"charts/$app/templates/api.yaml"
  echo "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: api, namespace: $app}, spec: {interval: 2s,
    driftDetection: {mode: enabled}, chart: {spec: {chart: ./charts/$app, sourceRef: {kind: GitRepository, name: repo, namespace: default}}}}}" >"$app/api.yaml"
  seal db password=1
  push green
  seal db password=2
  push green
  kamus list -n "$app" --stale --wait 2m >/dev/null 2>&1
  echo 'spec: {values: {unused: 1}}' | kubectl patch -n "$app" helmrelease/api --type merge --patch-file /dev/stdin >/dev/null
  eventually '2 deployed' field "$app" helmrelease/api '{.status.history[0].version} {.status.history[0].status}'
  eventually 2 rollouts_of api
}

scenario_rules_file() {
  seal db password=1
  echo 'rules: [{path: "**"}]' >"$app/.kamus.yaml"
  commit
  eventually BuildFailed field default "kustomization/$app" '{.status.conditions[?(@.type=="Ready")].reason}'
  if kamus check "clusters/$app.yaml" "$app" >/dev/null 2>&1; then fail "check passed what Flux cannot build"; fi
  echo .kamus.yaml >.sourceignore
  push green
  kamus check "clusters/$app.yaml" "$app" >/dev/null 2>&1
}

scenario_lost_key() {
  restart() {
    kubectl rollout restart -n kamus deployment/kamus-controller >/dev/null
    kubectl rollout status -n kamus deployment/kamus-controller >/dev/null
  }
  seal db password=1
  push green
  local uid
  uid=$(field "$app" secret/db '{.metadata.uid}')
  kamus keygen >"$HOME/kamus.key"
  set_key "$HOME/kamus.key"
  restart
  eventually False field "$app" kamussecret/db '{.status.conditions[?(@.type=="Decryptable")].status}'
  push red
  rm "$app/db.yaml"
  push green
  seal db password=1
  push green
  eventually "$uid" field "$app" secret/db '{.metadata.uid}'
}

scenario_cut_over() {
  plain() { echo "{\"apiVersion\": \"v1\", \"kind\": \"Secret\", \"metadata\": {\"name\": \"$1\", \"namespace\": \"$app\", \"annotations\": {${3:-}}}, \"stringData\": {$2}}"; }
  encrypt() { sops_encrypt >"$app/$1.yaml"; }
  import() { kubectl get secrets -l sealedsecrets.bitnami.com/sealed-secrets-key -o yaml | kamus import "clusters/$app.yaml" --sealed-secrets-key - "$@"; }
  snapshot() { kubectl get secrets,pods -n "$app" -o 'jsonpath={range .items[*]}{.metadata.name} {.metadata.uid} {.data}{"\n"}{end}'; }
  local name names=(sealed managed drifted operated enforced) before
  start_sealed_secrets --log-level INFO
  start_sops_operator
  eventually '' curl -fsS -o "$HOME/sealed.crt" http://127.0.0.1:8200/v1/cert.pem
  for name in sealed drifted; do plain "$name" '"a": "1", "b": "2"' | kubeseal --cert "$HOME/sealed.crt" -o yaml >"$app/$name.yaml"; done
  plain managed '"a": "1"' '"sealedsecrets.bitnami.com/managed": "true"' | kubeseal --cert "$HOME/sealed.crt" -o yaml >"$app/managed.yaml"
  for name in operated:false enforced:true; do
    echo "{apiVersion: isindir.github.com/v1alpha3, kind: SopsSecret, metadata: {name: ${name%:*}, namespace: $app,
      annotations: {kustomize.toolkit.fluxcd.io/decrypt: disabled}}, spec: {enforceOwnership: ${name#*:}, secretTemplates: [{name: ${name%:*}, stringData: {a: '1'}}]}}" | encrypt "${name%:*}"
  done
  if [[ $deployer == flux ]]; then
    # shellcheck disable=SC2016
    plain decrypted '"a": "pa$$word@${HOST}"' | encrypt decrypted
    echo 'stringData: [1]' | encrypt generated
    names+=(decrypted generated)
  fi
  workload api "${names[@]}" >"$app/api.yaml"
  (cd "$app" && kustomize create --autodetect)
  if [[ $deployer == flux ]]; then
    echo "secretGenerator: [{name: generated, namespace: $app, files: [a.json=generated.yaml],
      options: {disableNameSuffixHash: true}}]" >>"$app/kustomization.yaml"
  fi
  push green
  kubectl patch -n "$app" secret/drifted -p '{"stringData": {"a": "live"}}' >/dev/null
  eventually 2 rollouts_of api
  kubectl rollout status -n "$app" deployment/api >/dev/null
  eventually 1 eval "kubectl get pods -n $app -o name | wc -l"
  before=$(snapshot)

  import --edit | sh
  push red
  eventually Conflict reason "$app" drifted
  for name in "${names[@]}"; do [[ $name == drifted ]] || eventually Synced reason "$app" "$name"; done
  if kamus import "clusters/$app.yaml" --finish; then fail "it finished a Secret that has drifted"; fi
  push red
  eventually "$before" snapshot

  seal drifted.kamus a=live
  push green
  # At its start it writes every Secret that it may.
  stop sealed
  start_sealed_secrets --log-level INFO
  eventually '' curl -fsS -o /dev/null http://127.0.0.1:8200/v1/cert.pem
  eventually False field "$app" sealedsecret/drifted '{.status.conditions[0].status}'
  kamus import "clusters/$app.yaml" --finish
  push green
  eventually '' kubectl get sealedsecrets,sopssecrets -n "$app" -o name
  eventually '' eval "kubectl get secrets -n $app -o yaml --show-managed-fields | grep -E 'fluxcd|argoproj|bitnami|manager: ' | grep -v 'manager: kamus' || true"
  eventually "$before" snapshot

  kamus seal --into "$app/sealed.kamus.yaml" --remove b 2>/dev/null
  push green
  eventually '{"a":"MQ=="}' field "$app" secret/sealed '{.data}'
}

scenario_rollouts() {
  local strategy='strategy: {canary: {steps: [{setWeight: 50}, {pause: {duration: 2}}]}}'
  serve rollouts rollouts-controller --leader-elect=false --metricsport 8300 --healthzPort 8301
  seal db password=1
  workload own db | sed "s|apps/v1|argoproj.io/v1alpha1|; s/Deployment/Rollout/; s/^spec:/&\n  $strategy/" >"$app/own.yaml"
  workload borrowed db | sed 's/^spec:/&\n  replicas: 0/' >"$app/template.yaml"
  echo "{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: runner, namespace: $app}, spec: {$strategy, minReadySeconds: 2,
    workloadRef: {apiVersion: apps/v1, kind: Deployment, name: borrowed}}}" >"$app/runner.yaml"
  commit
  eventually 'Healthy Healthy' field "$app" rollouts '{.items[*].status.phase}'
  kamus list -n "$app" | grep -q "Rollout $app/own" || fail "list names no Rollout"

  seal db password=bad
  commit
  eventually RestartFailed reason "$app" db
  eventually 1 eval "kamus doctor -n $app | grep -c 'These are held' || true"
  seal db password=2
  commit
  eventually 2 value "$app" db password
  kamus list -n "$app" --stale --wait 2m >/dev/null 2>&1 || fail "a pod has the old value"
  eventually '' eval "kamus doctor -n $app | grep 'restart' || true"
}

# Each case has the annotations of the workload, of its pod template and of its Secret. @ is Reloader's domain.
scenario_reloader() {
  # shellcheck disable=SC2016
  restarted_by() { kubectl get deployments -n "$app" -o 'go-template={{range .items}}{{.metadata.name}} {{.spec.template}}{{"\n"}}{{end}}' | grep "$1" | cut -d' ' -f1; }
  local number=0 own template source cases=(
    '@auto: "true"||' '|@auto: "true"|' '@auto: "false"|@auto: "true"|' '@auto: "false"|secret.@reload: NAME|'
    'configmap.@auto: "true"|secret.@auto: "true"|' 'configmap.@auto: "true"||' 'secret.@auto: "true", @auto: "false"||'
    'secret.@reload: "other, NAME"||' 'secret.@reload: other|@auto: "true"|' '@search: "true"||' '@search: "true"||@match: "true"'
    '@auto: "true"||@ignore: "true"' '@auto: "true", secrets.exclude.@reload: NAME||' '|@auto: "true", secrets.exclude.@reload: NAME|' '||'
  )
  serve reloader reloader
  for case in "${cases[@]}"; do
    IFS='|' read -r own template source <<<"${case//@/reloader.stakater.com/}"
    sed "s/NAME/case-$((++number))/g" <<END
{apiVersion: v1, kind: Secret, metadata: {name: NAME, namespace: $app, annotations: {$source}}, stringData: {a: "1"}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: NAME, namespace: $app, annotations: {$own}}, spec: {replicas: 0,
  selector: {matchLabels: {app: NAME}}, template: {metadata: {labels: {app: NAME}, annotations: {$template}},
  spec: {containers: [{name: app, image: app, envFrom: [{secretRef: {name: NAME}}]}]}}}}
---
END
  done >"$HOME/cases.yaml"
  push green
  kubectl apply -f "$HOME/cases.yaml" >/dev/null
  eventually 1 eval "field $app deployment/case-14 '{.metadata.annotations}' | grep -c /sources"
  sed 's/a: "1"/a: "2"/' "$HOME/cases.yaml" | kubectl apply -f - >/dev/null
  eventually "$(printf 'case-%s\n' 1 11 14 2 5 7 8)" restarted_by STAKATER_
  # Beside it, its edit would count as our restart.
  stop reloader
  sed 's/a: "1"/a: "3"/' "$HOME/cases.yaml" | kubectl apply -f - >/dev/null
  eventually "$(restarted_by STAKATER_)" restarted_by restarted-at
}
