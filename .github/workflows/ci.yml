# Runs the project's own scripts, and the tests on the other real systems. A tag that starts with v publishes a release.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  # An advisory can appear without a commit.
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  # The scripts install Debian's packages, and some tests need root and namespaces.
  linux:
    runs-on: ubuntu-24.04
    container:
      image: rust:1.95-bookworm
      options: --privileged --init
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      - name: Let git read a checkout that belongs to the runner
        run: git config --global --add safe.directory "$PWD"
      - name: Allow user namespaces, so that both sandbox modes are tested
        run: echo 0 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
      - run: .ci/run

  other-systems:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install stable --profile minimal
      - name: Check that a stock system has a sandbox
        if: runner.os != 'Windows'
        run: |
          export SI_AGENT_HOME="$RUNNER_TEMP/state"
          mkdir "$SI_AGENT_HOME"
          echo '{"capabilities": ["exec"], "allowlist": []}' >"$SI_AGENT_HOME/config.json"
          cargo run --locked --all-features -- doctor
      - name: Allow user namespaces, so that both sandbox modes are tested
        if: runner.os == 'Linux'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Give each test site a loopback address
        if: runner.os == 'macOS'
        run: for n in $(seq 2 251); do sudo ifconfig lo0 alias "127.0.0.$n" up; done
      - name: Run the tests that need none of Debian's packages
        run: |
          skip=(--skip as_root:: --skip postgres:: --skip tools::)
          # The arm64 image has no browser.
          if [ "$RUNNER_OS" = Linux ]; then skip+=(--skip chromium::); fi
          cargo test --locked --all-features -- "${skip[@]}"

  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: make audit

  build:
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    # Whoever builds in the same image gets the same bytes.
    container: rust:1.95-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Let git read a checkout that belongs to the runner
        run: git config --global --add safe.directory "$PWD"
      - run: make release FEATURES=postgres
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: target/publish/

  publish:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [linux, other-systems, advisories, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: |
          sha256sum --check SHA256SUMS-*
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes si-agent-* SHA256SUMS-*
        env:
          GH_TOKEN: ${{ github.token }}
