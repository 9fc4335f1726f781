# Generated from src/cluster/rules.rs.
rules:
- feature: sync
  name: null
  place: served
  resource:
    group: soluto.com
    name: kamussecrets
  verbs:
  - get
  - list
  - watch
  why: To follow KamusSecrets, and to see that one still exists before changing its Secret.
- feature: sync
  name: null
  place: served
  resource:
    group: soluto.com
    name: kamussecrets/status
  verbs:
  - patch
  why: To report on each.
- feature: sync
  name: null
  place: served
  resource:
    group: soluto.com
    name: kamussecrets/finalizers
  verbs:
  - update
  why: To set blockOwnerDeletion where admission checks it, as on OpenShift. No finalizer is added.
- feature: sync
  name: null
  place: served
  resource:
    group: ""
    name: secrets
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
  why: To write Secrets and notice drift. Admission demands delete for a change of owner too.
- feature: sync
  name: null
  place: served
  resource:
    group: events.k8s.io
    name: events
  verbs:
  - create
  why: To explain failures, recoveries and repairs.
- feature: copies
  name: null
  place: served
  resource:
    group: ""
    name: namespaces
  verbs:
  - list
  - watch
  why: To see which namespaces have agreed to copies.
- feature: rollouts
  name: null
  place: served
  resource:
    group: ""
    name: configmaps
  verbs:
  - get
  - list
  - watch
  why: To notice changes to those that workloads use.
- feature: rollouts
  name: null
  place: served
  resource:
    group: apps
    name: deployments
  verbs:
  - list
  - watch
  - patch
  why: To find the workloads that have opted in, and restart them.
- feature: rollouts
  name: null
  place: served
  resource:
    group: apps
    name: statefulsets
  verbs:
  - list
  - watch
  - patch
  why: To find the workloads that have opted in, and restart them.
- feature: rollouts
  name: null
  place: served
  resource:
    group: apps
    name: daemonsets
  verbs:
  - list
  - watch
  - patch
  why: To find the workloads that have opted in, and restart them.
- feature: rollouts
  name: null
  place: served
  resource:
    group: argoproj.io
    name: rollouts
  verbs:
  - list
  - watch
  - patch
  why: To find the workloads that have opted in, and restart them.
- feature: rollouts
  name: null
  place: home
  resource:
    group: ""
    name: secrets
  verbs:
  - create
  why: To make the key of the digests on workloads.
- feature: rollouts
  name: kamus-rollout-key
  place: home
  resource:
    group: ""
    name: secrets
  verbs:
  - get
  why: To read that key.
- feature: rollouts
  name: null
  place: served
  resource:
    group: ""
    name: pods
  verbs:
  - list
  why: To see when a workload's containers started, and whether new ones crash.
- feature: rollouts
  name: null
  place: served
  resource:
    group: apps
    name: controllerrevisions
  verbs:
  - list
  - create
  - delete
  why: "To keep the last ciphertexts that passed, for onRestartFailure: Rollback."
- feature: leaderElection
  name: null
  place: home
  resource:
    group: coordination.k8s.io
    name: leases
  verbs:
  - create
  why: To make the Lease. RBAC cannot limit create to one name.
- feature: leaderElection
  name: kamus-controller
  place: home
  resource:
    group: coordination.k8s.io
    name: leases
  verbs:
  - get
  - update
  why: To take, renew and hand over the Lease.
- feature: publicKey
  name: null
  place: home
  resource:
    group: ""
    name: configmaps
  verbs:
  - create
  why: To publish the public key.
- feature: publicKey
  name: kamus-public-key
  place: home
  resource:
    group: ""
    name: configmaps
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
  why: To check it and renew it, and to replace one that was made immutable.
- feature: publicKey
  name: null
  place: home
  resource:
    group: events.k8s.io
    name: events
  verbs:
  - create
  why: To say that someone else has written it.
- feature: sealing
  name: kamus-public-key
  place: home
  resource:
    group: ""
    name: configmaps
  verbs:
  - get
  why: For `kamus seal`. The key is no secret.
- feature: decryptor
  name: null
  place: served
  resource:
    group: authentication.k8s.io
    name: tokenreviews
  verbs:
  - create
  why: To learn whose a caller's token is.
