# shellcheck shell=bash
# How the demos show their steps.

step() { printf '\n== %s\n' "$*"; }

# Prints a command, and runs it just as printed.
run() {
  printf '$ %s\n' "$1"
  eval "$1"
}
