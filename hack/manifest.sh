#!/usr/bin/env bash
# Usage: hack/manifest.sh [CHART]
# Prints the plain manifest. It signs its own certificates, so that it needs
# nothing but Kyverno, and has no hooks, which kubectl would run at once.
set -euo pipefail
cd "$(dirname "$0")/.."

cat <<'YAML'
# Rendered from manifests/chart by `make manifests`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: gpol-reaper
  labels:
    pod-security.kubernetes.io/enforce: restricted
YAML
# Helm's versions differ in the blank lines that they put between documents.
bin/tools/helm template gpol-reaper "${1:-manifests/chart}" --namespace gpol-reaper --no-hooks --set certManager.enabled=false |
  awk '/^$/ { blank = blank "\n"; next } { printf "%s%s\n", ($0 == "---" ? "" : blank), $0; blank = "" }'
