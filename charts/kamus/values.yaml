# The --key list. The first encrypts, and all decrypt. For AWS KMS: [aws:alias/kamus].
keys:
  - file:/etc/kamus/keys/key

# The Secret that is mounted at /etc/kamus/keys when a key is a file there. You create it, and so
# hold a copy of the key. A key made by the chart would change on every `helm template`.
keySecret: kamus-key

# Public keys, as `kamus public-key --key file:recovery.key` prints them, of keys that stay offline.
# Whoever seals by this cluster's ConfigMap or encryptor seals to them too.
recoveryKeys: []

# Publish a post-quantum public key. Make the recovery keys with --post-quantum as well.
postQuantum: false

# How the servers reach a key service. An identity of the platform's own, such as IRSA or Workload
# Identity, goes in the annotations of each service account.
aws:
  region: ""
gcp:
  # A Secret whose key.json is a key file.
  credentialsSecret: ""
azure:
  # Labels the pods for it.
  workloadIdentity: false
  # Or a client's login: the Secret has the key client-secret.
  tenantId: ""
  clientId: ""
  credentialsSecret: ""
vault:
  address: ""
  namespace: ""
  # A Secret whose ca.crt is a private authority's certificate.
  caSecret: ""
  # A Secret with the key token.
  tokenSecret: ""
  kubernetesAuth:
    enabled: false
    mount: kubernetes
    audience: vault
    roles: {controller: kamus-controller, encryptor: kamus-encryptor, decryptor: kamus-decryptor}

# Prefix scopes, such as preview-*, whose values may open. Whoever can create a namespace with such
# a name can read them.
allowPrefixes: []

image:
  # Push the image to a registry of your own, and name it here.
  repository: kamus-rs
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Replaces `kamus` in the names of the objects.
nameOverride: ""

crd:
  # Turn it off where the CRD and its policy are installed in another way, or by another release.
  install: true

# They keep strangers from writing the public key, from deleting the CRD, and from writing a
# KamusSecret in a namespace whose Secrets they could not read anyway.
admissionPolicies:
  enabled: true
  # RBAC subjects that may write KamusSecrets all the same, as in controller.publicKeyReaders.
  trustedAuthors: []

# RUST_LOG. Without it the level is info, or that of Serilog__MinimumLevel in env.
logLevel: ""

# For every server.
env: []
# Without a memory limit of its own, the request is the limit too.
resources:
  requests: {cpu: 100m, memory: 128Mi}
pod:
  annotations: {}
  labels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

# Added to the pods' security context, which fixes no user or group so that OpenShift can.
securityContext: {}

# For the encryptor and the decryptor.
autoscale:
  # By default where the cluster serves metrics or has the autoscaler already, and with minReplicas or keyManagement.
  enabled:
  # By default 2, but 1 for the encryptor unless keyManagement is set.
  minReplicas:
  maxReplicas: 10
  targetCPU: 50
# Their replicas, with autoscale.enabled=false.
replicaCount: 1

service:
  # Of the encryptor and the decryptor.
  type: ClusterIP
  # On all three Services.
  annotations:
    prometheus.io/scrape: "true"
  # The encryptor's.
  port:
    name: kamus-encryptor
    value: 80

# For the encryptor.
ingress:
  enabled: false
  ingressClassName: ""
  hosts: []
  annotations: {}
  # {secretName: NAME}
  tls: {}

# Kamus's keyManagement values, unchanged. With them, its old values still decrypt.
keyManagement: {}
# Lets an upgrade remove or change keyManagement.
dropKamusKey: false

controller:
  # One leads, and the others stand by.
  replicas: 1
  # Serve only these namespaces, with a Role in each and no ClusterRole. They must exist.
  watchNamespaces: []
  # Keep the ConfigMap kamus-public-key, for `kamus seal`.
  publishPublicKey: true
  # The RBAC subjects that may read it. [] binds nobody. A strict GKE refuses the default.
  publicKeyReaders:
    - {kind: Group, name: "system:authenticated"}
  # Namespaces, or prefixes, whose copies need no consent from the receiving namespace.
  trustedCopySources: []
  # For how long copies and merged keys outlive a KamusSecret that went while no controller ran.
  orphanGrace: 1h
  # How often a sample of the stored values is opened, to notice a lost key. Empty is the default, 1h.
  sampleInterval: ""
  serviceAccount:
    # For IRSA: {eks.amazonaws.com/role-arn: …}
    annotations: {}

# Lets the roles view, edit and admin cover KamusSecrets. Not with controller.watchNamespaces, which
# makes no cluster-wide role for them.
aggregateRoles: true

# For the Prometheus Operator.
monitoring:
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # The labels by which your Prometheus selects them.
  labels: {}

podDisruptionBudget:
  enabled: false

# It limits who may connect to the pods. Each list holds NetworkPolicy peers.
networkPolicy:
  enabled: false
  # Empty means anyone. With a login proxy, only the proxy's port is open.
  encryptorFrom: []
  decryptorFrom: []
  # Empty means nobody. They reach the servers' own port, past any login proxy.
  metricsFrom: []

# Restart annotated workloads when a Secret or ConfigMap that they use changes.
rollouts:
  enabled: true
  # Honour the annotations of these tools too.
  waveAnnotations: false
  reloaderAnnotations: false
  # Changes that are closer together than this give one restart.
  delay: 3s
  # Restart one workload first, then this many at a time, and stop if one fails. 0 is all at once.
  batch: 5
  # Each must finish its rollout within the timeout, and then stay up for the soak.
  timeout: 10m
  soak: 30s

encryptor:
  enabled: true
  # Requests a second for each pod, beyond which it answers 429. 0 is no limit.
  rateLimit: 0
  # Encrypt with the controller's public key. With false, the encryptor holds the keys too.
  usePublicKey: true
  # It never calls the API server. IRSA and Pod Identity mount tokens of their own.
  automountServiceAccountToken: false
  serviceAccount:
    annotations: {}
  tls:
    # A Secret with tls.crt and tls.key. With it, the encryptor serves only HTTPS.
    secretName: ""
  # For a login proxy: its container and volumes, and the port to which the Service then sends.
  extraContainers: []
  extraVolumes: []
  proxyPort: 0

# Only init containers need it. It holds the keys, receives tokens and returns plaintext.
decryptor:
  # By default it runs only with keyManagement, or if another of its values is set.
  enabled:
  # Serve plain HTTP, where a mesh encrypts. Otherwise it needs tls, except with keyManagement.
  allowInsecure: false
  rateLimit: 0
  # Accept only tokens for this audience.
  tokenAudience: ""
  # For how long an accepted token is remembered, from 0s to 10s. Empty is the default, 10s.
  tokenCache: ""
  tls:
    # With it, the decryptor serves only HTTPS, and its Service has port 443 in place of 80.
    secretName: ""

# The decryptor's.
serviceAccount:
  annotations: {}
