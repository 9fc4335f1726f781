apiVersion: v2
name: kamus
description: Turns encrypted KamusSecrets into Secrets, and explains every failure
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
keywords: [secrets, gitops, kms]
