name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

env:
  # A test whose tool is missing fails where it would have skipped.
  CI: "true"

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
      - run: make lint

  unit:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: make test-unit RACE=1

  e2e:
    needs: [lint, unit]
    runs-on: ubuntu-24.04
    # Twice what a run takes that has to build Kyverno.
    timeout-minutes: 90
    env:
      # AppArmor denies the runner's chromium the user namespaces that its sandbox needs. It has a profile for Chrome.
      CHROMIUM: google-chrome
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # The install tests upgrade from the last release, which they take from the history.
          fetch-depth: 0
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      # setup-envtest has no kube-controller-manager, which the install tests need.
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: bin/kyverno
          key: kyverno-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('hack/kyverno/*/go.sum') }}
      - name: Check that the browser starts, before the long part
        run: timeout 60 "$CHROMIUM" --headless --disable-gpu --dump-dom about:blank
      - run: make test-e2e
