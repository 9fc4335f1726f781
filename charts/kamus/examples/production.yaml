# A starting point for production. First make the Secret kamus-key in the release's namespace, or set
# `keys` to a KMS key and give the controller access to it. The Prometheus Operator's CRDs must be
# installed. Then:
#
#   helm install kamus charts/kamus -n kamus -f charts/kamus/examples/production.yaml \
#     --set image.repository=IMAGE --set-file 'recoveryKeys[0]=keys/recovery.pub'

# The chart refuses this text, so that no install lacks a recovery key by accident.
recoveryKeys: [the public key of your offline recovery key]

controller:
  replicas: 2
  # Name the groups and accounts of your own that seal, those of CI included.
  publicKeyReaders:
    - {kind: Group, name: developers}

autoscale: {minReplicas: 2, maxReplicas: 4}
podDisruptionBudget: {enabled: true}

# For each server. The request is the limit too, and this holds about 100,000 KamusSecrets.
resources:
  requests: {cpu: 100m, memory: 256Mi}

rollouts:
  soak: 1m

networkPolicy:
  enabled: true
  # Name the namespaces of your own ingress and Prometheus.
  encryptorFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}
  metricsFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}

monitoring:
  serviceMonitor: true
  alerts: true
  dashboard: true
  # Those by which your Prometheus selects them.
  labels: {release: prometheus}
