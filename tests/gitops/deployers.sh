# shellcheck shell=bash
# Flux and Argo CD, with pruning, self-healing and server-side apply. Each has the same four functions:
# start, deploy, state and remove. `state` prints green or red once it has applied the last commit.

declare app product url
values='{rollouts: {delay: 1s, soak: 3s, reloaderAnnotations: true}}'

flux_start() {
  local ports=8100 name storage=(--storage-path "$HOME/artifacts" --storage-addr 127.0.0.1:8001 --storage-adv-addr 127.0.0.1:8001)
  mkdir -p "$HOME/artifacts"
  for name in source kustomize helm; do
    [[ $name == source ]] || storage=()
    RUNTIME_NAMESPACE=default serve "$name" "$name-controller" "${storage[@]}" \
      --metrics-addr "127.0.0.1:$((ports++))" --health-addr "127.0.0.1:$((ports++))"
  done
  kubectl create secret generic age --from-file "$SOPS_AGE_KEY_FILE" --dry-run=client -o yaml | kubectl apply -f - >/dev/null
  kubectl apply -f - >/dev/null <<END
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: repo}
spec: {url: "$url", interval: 2s, ref: {branch: main}}
END
}

flux_install() {
  kubectl apply -f - >/dev/null <<END
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: kamus, namespace: kamus}
spec:
  interval: 10m
  driftDetection: {mode: enabled}
  chart:
    spec:
      chart: ./charts/kamus
      sourceRef: {kind: GitRepository, name: repo, namespace: default}
  values: $values
END
  eventually True field kamus helmrelease/kamus '{.status.conditions[?(@.type=="Ready")].status}'
}

# The object is in the repository too, where `kamus import` reads it.
flux_deploy() {
  mkdir -p clusters
  tee "clusters/$app.yaml" <<END | kubectl apply -f - >/dev/null
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: $app}
spec:
  sourceRef: {kind: GitRepository, name: repo}
  path: ./$app
  interval: 5s
  prune: true
  wait: true
  timeout: 20s
  decryption: {provider: sops, secretRef: {name: age}}
  postBuild: {substitute: {HOST: db.example}}
END
}

flux_state() {
  # Its conditions show a failure only until the next try begins.
  case $(field default "kustomization/$app" '{.status.history[0].metadata.revision} {.status.history[0].lastReconciledStatus}') in
    *"$(git rev-parse HEAD) HealthCheckFailed") echo red ;;
    *"$(git rev-parse HEAD) ReconciliationSucceeded") echo green ;;
  esac
}

flux_remove() { kubectl delete "kustomization/$app" >/dev/null; }

argo_start() {
  export ARGOCD_FAKE_IN_CLUSTER=true ARGOCD_GPG_ENABLED=false ARGOCD_GNUPGHOME=$HOME/gnupg ARGOCD_PLUGINSOCKFILEPATH=$HOME
  kubectl apply -f - >/dev/null <<END
{apiVersion: v1, kind: Secret, metadata: {name: argocd-secret, labels: {app.kubernetes.io/part-of: argocd}}, stringData: {server.secretkey: test}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, labels: {app.kubernetes.io/part-of: argocd}}
data: {application.resourceTrackingMethod: label, application.instanceLabelKey: example.com/app}
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: default}
spec: {sourceRepos: ["*"], destinations: [{server: "*", namespace: "*"}], clusterResourceWhitelist: [{group: "*", kind: "*"}]}
END
  kubectl create configmap argocd-cm --dry-run=client -o yaml \
    --from-file "resource.customizations.health.soluto.com_KamusSecret=$product/integrations/argocd/health.lua" |
    kubectl patch configmap argocd-cm --patch-file /dev/stdin >/dev/null
  serve redis redis-server --bind 127.0.0.1 --save ''
  ARGOCD_BINARY_NAME=argocd-repo-server serve argo-repo argocd --address 127.0.0.1 --metrics-address 127.0.0.1 --redis 127.0.0.1:6379
  ARGOCD_BINARY_NAME=argocd-application-controller serve argo argocd -n default --redis 127.0.0.1:6379 \
    --repo-server 127.0.0.1:8081 --self-heal-timeout-seconds 2
}

argo_install() {
  argo_application kamus "path: charts/kamus, helm: {releaseName: kamus, valuesObject: $values}" | kubectl apply -f - >/dev/null 2>&1
  app=kamus eventually green argo_state
}

argo_application() {
  cat <<END
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: $1, finalizers: [resources-finalizer.argocd.argoproj.io]}
spec:
  project: default
  source: {repoURL: "$url", targetRevision: main, $2}
  destination: {server: "https://kubernetes.default.svc", namespace: $1}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [ServerSideApply=true]
    retry: {limit: 5, refresh: true}
END
}

argo_deploy() {
  mkdir -p clusters
  argo_application "$app" "path: $app" | tee "clusters/$app.yaml" | kubectl apply -f - >/dev/null 2>&1
}

argo_state() {
  case $(field default "application/$app" '{.status.sync.revision} {.status.sync.status} {.status.health.status}') in
    "$(git rev-parse HEAD) Synced Healthy") echo green ;;
    "$(git rev-parse HEAD) Synced Degraded" | "$(git rev-parse HEAD) Synced Suspended") echo red ;;
    "$(git rev-parse HEAD) "*) ;;
    # In place of a webhook.
    *) kubectl annotate --overwrite "application/$app" argocd.argoproj.io/refresh=normal >/dev/null ;;
  esac
}

argo_remove() { kubectl delete "application/$app" >/dev/null; }
