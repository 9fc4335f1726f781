# Deleting the CRD deletes every KamusSecret, and every Secret that one owns. Like the CRD, this
# policy outlives an uninstall.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kamus-crd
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kamus-crd
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  policyName: kamus-crd
  validationActions: [Deny]
