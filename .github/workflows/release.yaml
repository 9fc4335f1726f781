name: Release
on:
  push:
    tags: ["v*.*.*"]
permissions:
  contents: read
defaults:
  run:
    shell: bash
jobs:
  settings:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: Check that a registry is set, and that the tag is the crate's version
        env:
          REGISTRY: ${{ vars.REGISTRY }}
        run: |
          : "${REGISTRY:?set the repository variable REGISTRY}"
          grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml

  test:
    needs: settings
    uses: ./.github/workflows/test.yaml

  # Each on its own architecture, because a Rust build under emulation takes hours.
  build:
    needs: test
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-26, windows-2025]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: scripts/release build
      - uses: actions/upload-artifact@v6
        with:
          name: dist-${{ matrix.runner }}
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
      # For signing through Sigstore, with no key to keep.
      id-token: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
      COSIGN_IDENTITY: ${{ github.server_url }}/${{ github.workflow_ref }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v7
        with:
          pattern: dist-*
          path: dist
          merge-multiple: true
      - name: Log in to the registry
        env:
          LOGIN: ${{ vars.REGISTRY_USER || github.actor }}
          TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
        run: |
          "$(scripts/tools release)/crane" auth login "$REGISTRY" -u "$LOGIN" --password-stdin <<<"$TOKEN"
          echo "KAMUS_REGISTRY=$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_ENV"
      - run: for step in finish sign verify push; do scripts/release "$step"; done
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --generate-notes --prerelease=${{ contains(github.ref_name, '-') }} dist/*
