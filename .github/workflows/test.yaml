name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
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
      - run: .ci/run
