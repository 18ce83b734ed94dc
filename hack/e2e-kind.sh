#!/usr/bin/env bash
# Usage: hack/e2e-kind.sh KYVERNO_VERSION
# Runs the scenarios on a new kind cluster. E2E_KEEP=1 keeps the cluster.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH=$PWD/bin/tools:$PATH:${KUBEBUILDER_ASSETS:-/nonexistent}
export KUBECONFIG=$PWD/bin/kind.kubeconfig
name=gpol-reaper-e2e

# The older two run as e2e/cluster runs them, and the newer two at their defaults.
as_local=(--set backgroundController.extraArgs.genWorkers=1
  --set features.policyExceptions.enabled=true --set 'features.policyExceptions.namespace=*')
case $1 in
  v1.20.0) kyverno_chart=(--version 3.10.0) ;;
  v1.19.2) kyverno_chart=(--version 3.9.2) ;;
  v1.19.1) kyverno_chart=(--version 3.9.1 "${as_local[@]}") ;;
  v1.18.2) kyverno_chart=(--version 3.8.2 "${as_local[@]}") ;;
  *) echo "Kyverno $1 is not a supported version" >&2 && exit 2 ;;
esac
docker info >/dev/null 2>&1 || { echo "kind needs a running Docker engine; make test does not" >&2 && exit 1; }

echo "==> Creating the kind cluster $name"
kind create cluster --name "$name" --wait 2m
[[ -n ${E2E_KEEP:-} ]] || trap 'kind delete cluster --name "$name"' EXIT

echo "==> Installing cert-manager and Kyverno $1"
helm install cert-manager cert-manager --repo https://charts.jetstack.io --version v1.21.3 \
  --namespace cert-manager --create-namespace --set crds.enabled=true --wait
helm install kyverno kyverno --repo https://kyverno.github.io/kyverno "${kyverno_chart[@]}" \
  --namespace kyverno --create-namespace --wait

echo "==> Building and installing gpol-reaper"
docker build --build-arg VERSION=e2e --tag gpol-reaper:e2e .
kind load docker-image gpol-reaper:e2e --name "$name"
helm install gpol-reaper manifests/chart --namespace gpol-reaper --create-namespace --set image.tag=e2e --wait

echo "==> Running the scenarios"
E2E_KUBECONFIG=$KUBECONFIG go test -count=1 -timeout=60m ./e2e
