name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    # Debian has Chromium as a package, and Python 3.11 for the soak's oldest TensorFlow. The steps run as root,
    # which lets the scripts install what is missing. The init process reaps the orphans of killed containers.
    container:
      image: golang:1.26-bookworm
      options: --init --shm-size=2g
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Prepare the container
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          apt-get update -qq
          apt-get install -qq -y bzip2
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: |
            /go/pkg/mod
            .tools/hadoop
            ~/.cache/go-build
            ~/.cache/pip
          key: tools-${{ hashFiles('go.sum', 'requirements-dev.txt', 'Makefile', 'scripts/hadoop_sandbox/pom.xml') }}
          restore-keys: tools-
      - run: .ci/run
        timeout-minutes: 45
      # The soak takes too long for every change, so it runs each night and on request.
      - run: make soak
        if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
