# Generated from charts/kamus.
---
# Source: kamus/templates/controller.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "kamus-controller"
  namespace: "kamus"
  labels:
    app: "kamus"
    release: "kamus"
    component: controller
    app.kubernetes.io/name: "kamus"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
---
# Source: kamus/templates/encryptor.yaml
# It has no role. It exists so that a cloud identity can be limited to encrypting.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "kamus-encryptor"
  namespace: "kamus"
  labels:
    app: "kamus"
    release: "kamus"
    component: encryptor
    app.kubernetes.io/name: "kamus"
    app.kubernetes.io/component: encryptor
    app.kubernetes.io/version: "0.1.0"
---
# Source: kamus/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app: kamus
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: kamus
    app.kubernetes.io/version: 0.1.0
    component: controller
    release: kamus
  name: kamus-controller
rules:
  # To follow KamusSecrets, and to see that one still exists before changing its Secret.
  - apiGroups: ["soluto.com"]
    resources: [kamussecrets]
    verbs: [get, list, watch]
  # To report on each.
  - apiGroups: ["soluto.com"]
    resources: [kamussecrets/status]
    verbs: [patch]
  # To set blockOwnerDeletion where admission checks it, as on OpenShift. No finalizer is added.
  - apiGroups: ["soluto.com"]
    resources: [kamussecrets/finalizers]
    verbs: [update]
  # To write Secrets and notice drift. Admission demands delete for a change of owner too.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  # To explain failures, recoveries and repairs.
  - apiGroups: ["events.k8s.io"]
    resources: [events]
    verbs: [create]
  # To see which namespaces have agreed to copies.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # To notice changes to those that workloads use.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
  # To find the workloads that have opted in, and restart them.
  - apiGroups: ["apps"]
    resources: [deployments]
    verbs: [list, watch, patch]
  # To find the workloads that have opted in, and restart them.
  - apiGroups: ["apps"]
    resources: [statefulsets]
    verbs: [list, watch, patch]
  # To find the workloads that have opted in, and restart them.
  - apiGroups: ["apps"]
    resources: [daemonsets]
    verbs: [list, watch, patch]
  # To find the workloads that have opted in, and restart them.
  - apiGroups: ["argoproj.io"]
    resources: [rollouts]
    verbs: [list, watch, patch]
  # To see when a workload's containers started, and whether new ones crash.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # To keep the last ciphertexts that passed, for onRestartFailure: Rollback.
  - apiGroups: ["apps"]
    resources: [controllerrevisions]
    verbs: [list, create, delete]
---
# Source: kamus/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kamus-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  # They hold only ciphertext. edit and admin include view.
  - apiGroups: [soluto.com]
    resources: [kamussecrets]
    verbs: [get, list, watch]
---
# Source: kamus/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kamus-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  # Whoever has edit or admin may write Secrets already.
  - apiGroups: [soluto.com]
    resources: [kamussecrets]
    verbs: [create, update, patch, delete, deletecollection]

---
# Source: kamus/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app: kamus
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: kamus
    app.kubernetes.io/version: 0.1.0
    component: controller
    release: kamus
  name: kamus-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kamus-controller"}
subjects:
  - {kind: ServiceAccount, name: "kamus-controller", namespace: "kamus"}
---
# Source: kamus/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app: kamus
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: kamus
    app.kubernetes.io/version: 0.1.0
    component: controller
    release: kamus
  name: kamus-controller-home
  namespace: kamus
rules:
  # To make the key of the digests on workloads.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  # To read that key.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: ["kamus-rollout-key"]
    verbs: [get]
  # To make the Lease. RBAC cannot limit create to one name.
  - apiGroups: ["coordination.k8s.io"]
    resources: [leases]
    verbs: [create]
  # To take, renew and hand over the Lease.
  - apiGroups: ["coordination.k8s.io"]
    resources: [leases]
    resourceNames: ["kamus-controller"]
    verbs: [get, update]
  # To publish the public key.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  # To check it and renew it, and to replace one that was made immutable.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["kamus-public-key"]
    verbs: [get, list, watch, patch, delete]
  # To say that someone else has written it.
  - apiGroups: ["events.k8s.io"]
    resources: [events]
    verbs: [create]
---
# Source: kamus/templates/public-key-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app: kamus
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: kamus
    app.kubernetes.io/version: 0.1.0
    component: controller
    release: kamus
  name: kamus-public-key-reader
  namespace: kamus
rules:
  # For `kamus seal`. The key is no secret.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["kamus-public-key"]
    verbs: [get]
---
# Source: kamus/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app: kamus
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: kamus
    app.kubernetes.io/version: 0.1.0
    component: controller
    release: kamus
  name: kamus-controller-home
  namespace: kamus
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "kamus-controller-home"}
subjects:
  - {kind: ServiceAccount, name: "kamus-controller", namespace: "kamus"}

---
# Source: kamus/templates/public-key-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app: kamus
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: kamus
    app.kubernetes.io/version: 0.1.0
    component: controller
    release: kamus
  name: kamus-public-key-reader
  namespace: kamus
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "kamus-public-key-reader"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}

---
# Source: kamus/templates/controller.yaml
apiVersion: v1
kind: Service
metadata:
  name: "kamus-controller"
  namespace: "kamus"
  labels:
    app: "kamus"
    release: "kamus"
    component: controller
    app.kubernetes.io/name: "kamus"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
  annotations:
    prometheus.io/scrape: "true"
spec:
  # /readyz and /metrics matter most while the controller is not ready.
  publishNotReadyAddresses: true
  selector:
    app: "kamus"
    release: "kamus"
    component: controller
  ports:
    - {name: http, port: 9999, targetPort: http}

---
# Source: kamus/templates/encryptor.yaml
apiVersion: v1
kind: Service
metadata:
  name: "kamus-encryptor"
  namespace: "kamus"
  labels:
    app: "kamus"
    release: "kamus"
    component: encryptor
    app.kubernetes.io/name: "kamus"
    app.kubernetes.io/component: encryptor
    app.kubernetes.io/version: "0.1.0"
  annotations:
    prometheus.io/scrape: "true"
spec:
  type: ClusterIP
  selector:
    app: "kamus"
    release: "kamus"
    component: encryptor
  ports:
    - {"name":"kamus-encryptor","port":80,"targetPort":9999}

---
# Source: kamus/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "kamus-controller"
  namespace: "kamus"
  labels:
    app: "kamus"
    release: "kamus"
    component: controller
    app.kubernetes.io/name: "kamus"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 1
  # The old pod is told to stop first: Kamus's controller would strip new values from Secrets.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels:
      app: "kamus"
      release: "kamus"
      component: controller
  template:
    metadata:
      labels:
        app: kamus
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: kamus
        app.kubernetes.io/version: 0.1.0
        component: controller
        release: kamus
    spec:
      serviceAccountName: "kamus-controller"
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {"app":"kamus","component":"controller","release":"kamus"}}
      containers:
        - name: controller
          image: "kamus-rs:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - "controller"
            - "--key=file:/etc/kamus/keys/key"
            - "--leader-elect"
            - "--lease-name=kamus-controller"
            - "--orphan-grace=1h"
            - "--rollouts"
            - "--rollout-delay=3s"
            - "--rollout-batch=5"
            - "--rollout-soak=30s"
            - "--rollout-timeout=10m"
          env:
            - name: RUST_LOG
              value: ""
          ports:
            - {name: http, containerPort: 9999}
          livenessProbe:
            httpGet: {path: /healthz, port: 9999, scheme: HTTP}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 9999, scheme: HTTP}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: keys, mountPath: /etc/kamus/keys, readOnly: true}
      volumes:
        - name: keys
          # 0444, because the pod's UID isn't known.
          secret: {secretName: "kamus-key", defaultMode: 292}
---
# Source: kamus/templates/encryptor.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "kamus-encryptor"
  namespace: "kamus"
  labels:
    app: "kamus"
    release: "kamus"
    component: encryptor
    app.kubernetes.io/name: "kamus"
    app.kubernetes.io/component: encryptor
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 1
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      app: "kamus"
      release: "kamus"
      component: encryptor
  template:
    metadata:
      labels:
        app: kamus
        app.kubernetes.io/component: encryptor
        app.kubernetes.io/name: kamus
        app.kubernetes.io/version: 0.1.0
        component: encryptor
        release: kamus
    spec:
      serviceAccountName: "kamus-encryptor"
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {"app":"kamus","component":"encryptor","release":"kamus"}}
      containers:
        - name: encryptor
          image: "kamus-rs:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - "encryptor"
            - "--public-key=/etc/kamus/public/key"
            - "--shutdown-delay=5s"
          env:
            - name: RUST_LOG
              value: ""
          ports:
            - {name: http, containerPort: 9999}
          livenessProbe:
            httpGet: {path: /healthz, port: 9999, scheme: HTTP}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 9999, scheme: HTTP}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: public-key, mountPath: /etc/kamus/public, readOnly: true}
      volumes:
        - name: public-key
          configMap: {name: kamus-public-key}
---
# Source: kamus/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app: kamus
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: kamus
    app.kubernetes.io/version: 0.1.0
    component: controller
    release: kamus
  name: kamus-public-key.kamus
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: "kamus"}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
        resourceNames: [kamus-public-key]
        operations: [CREATE, UPDATE]
  validations:
    # The garbage collector ends a deletion by removing its finalizer.
    - expression: >-
        request.userInfo.username == 'system:serviceaccount:kamus:kamus-controller' ||
        (oldObject != null && has(oldObject.metadata.deletionTimestamp) &&
        object.?data == oldObject.?data && object.?binaryData == oldObject.?binaryData &&
        object.?immutable == oldObject.?immutable)
      reason: Forbidden
      message: >-
        Only the controller may write kamus-public-key, since it says who can read new secrets. To
        renew the key, delete this ConfigMap. To add a recovery key, set the chart's recoveryKeys.
---
# Source: kamus/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app: kamus
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: kamus
    app.kubernetes.io/version: 0.1.0
    component: controller
    release: kamus
  name: kamus-authors.kamus
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [soluto.com]
        apiVersions: ["*"]
        resources: [kamussecrets]
        operations: [CREATE, UPDATE]
  # One expression cannot afford three checks. A variable is evaluated only if it is needed.
  variables:
    - name: trusted
      expression: "request.userInfo.username in [] || request.userInfo.?groups.orValue([]).exists(group, group in [])"
    - name: mayGetSecrets
      expression: authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
    - name: mayCreatePods
      expression: authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()
    - name: mayCreateDeployments
      expression: authorizer.group('apps').resource('deployments').namespace(request.namespace).check('create').allowed()
    - name: mayCreateStatefulsets
      expression: authorizer.group('apps').resource('statefulsets').namespace(request.namespace).check('create').allowed()
    - name: mayCreateDaemonsets
      expression: authorizer.group('apps').resource('daemonsets').namespace(request.namespace).check('create').allowed()
    - name: mayCreateReplicasets
      expression: authorizer.group('apps').resource('replicasets').namespace(request.namespace).check('create').allowed()
    - name: mayCreateJobs
      expression: authorizer.group('batch').resource('jobs').namespace(request.namespace).check('create').allowed()
    - name: mayCreateCronjobs
      expression: authorizer.group('batch').resource('cronjobs').namespace(request.namespace).check('create').allowed()
    - name: mayListSecrets
      expression: authorizer.group('').resource('secrets').namespace(request.namespace).check('list').allowed()
  validations:
    - expression: variables.trusted || variables.mayGetSecrets || variables.mayCreatePods || variables.mayCreateDeployments || variables.mayCreateStatefulsets || variables.mayCreateDaemonsets || variables.mayCreateReplicasets || variables.mayCreateJobs || variables.mayCreateCronjobs || variables.mayListSecrets
      reason: Forbidden
      message: >-
        Whoever writes a KamusSecret can learn the values of its namespace, so you must be allowed to
        get its Secrets, or to create a workload there. Otherwise, ask to be added to
        admissionPolicies.trustedAuthors in the kamus chart.

---
# Source: kamus/templates/crd.yaml
# Deleting the CRD deletes every KamusSecret, and every Secret that one owns. Like the CRD, this
# policy outlives an uninstall.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kamus-crd.kamus
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: [v1]
        resources: [customresourcedefinitions]
        operations: [DELETE]
  # Not resourceNames, which a deletion of all CRDs doesn't match.
  matchConditions:
    - {name: kamussecrets, expression: oldObject.metadata.name == 'kamussecrets.soluto.com'}
  validations:
    - expression: oldObject.metadata.?annotations[?'kamus.soluto.com/allow-delete'].orValue('') == 'true'
      reason: Forbidden
      message: >-
        Deleting this CRD deletes every Secret that a KamusSecret owns. To keep those, first run
        `kubectl delete kamussecrets --all -A --cascade=orphan`. To go ahead, run
        `kubectl annotate crd kamussecrets.soluto.com kamus.soluto.com/allow-delete=true`.
---
# Source: kamus/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app: kamus
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: kamus
    app.kubernetes.io/version: 0.1.0
    component: controller
    release: kamus
  name: kamus-public-key.kamus
spec:
  policyName: kamus-public-key.kamus
  validationActions: [Deny]
---
# Source: kamus/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app: kamus
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: kamus
    app.kubernetes.io/version: 0.1.0
    component: controller
    release: kamus
  name: kamus-authors.kamus
spec:
  policyName: kamus-authors.kamus
  validationActions: [Deny]
---
# Source: kamus/templates/crd.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kamus-crd.kamus
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: kamus-crd.kamus
  validationActions: [Deny]
