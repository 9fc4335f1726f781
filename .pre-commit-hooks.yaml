# A commit need not touch a secret, so finding nothing to check is no failure here.
- id: kamus-check
  name: kamus check
  description: Finds plaintext, wrong scopes and other mistakes in manifests. Builds kamus with cargo.
  language: rust
  entry: kamus check --allow-empty
  files: \.(ya?ml|json|key)$
- id: kamus-check-system
  name: kamus check
  description: The same, with the kamus that is on your PATH.
  language: system
  entry: kamus check --allow-empty
  files: \.(ya?ml|json|key)$
