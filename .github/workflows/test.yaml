name: Test
on:
  pull_request:
  push:
    branches: [main]
  # A new advisory needs no commit of ours.
  schedule:
    - cron: "17 5 * * 1"
  workflow_call:
permissions:
  contents: read
defaults:
  run:
    shell: bash
jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      # For the Services of scripts/node.
      - run: sudo modprobe br_netfilter
      - run: .ci/run
      - run: scripts/try-install

  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: '"$(scripts/tools tests)/cargo-deny" --locked check advisories'

  # The other tests need Linux, for Kubernetes' servers.
  cli:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-26, windows-2025]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo test --locked --lib
      - run: cargo build --locked && scripts/smoke target/debug/kamus
