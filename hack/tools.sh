#!/usr/bin/env bash
# Usage: hack/tools.sh NAME...
# Puts each tool into bin/tools, unless it is there already.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/bin/tools
mkdir -p "$tools"

kubernetes=1.34
cert_manager=v1.21.3

have() { command -v "$1" >/dev/null; }

# from_conda "PROGRAM..." PACKAGE...
from_conda() {
  local programs=$1 prefix=$PWD/bin/conda/${1%% *} program
  shift
  echo "==> Installing $* with micromamba"
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
  for program in $programs; do ln -sf "$prefix/bin/$program" "$tools/"; done
}

from_go() {
  echo "==> Building $1"
  GOBIN=$tools go install "$1"
}

# conda_or_go PROGRAM CONDA_PACKAGE GO_PACKAGE
conda_or_go() {
  if have micromamba; then from_conda "$1" "$2"; else from_go "$3"; fi
}

control_plane() {
  if [[ -x ${KUBEBUILDER_ASSETS:-/nonexistent}/$1 ]]; then
    return # The harness looks there first.
  elif have micromamba; then
    from_conda "kubectl kube-controller-manager kube-apiserver" "kubernetes-server=$kubernetes" "kubernetes-client=$kubernetes"
  else
    from_go sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.1
    echo "==> Downloading etcd and Kubernetes $kubernetes with setup-envtest"
    local assets
    assets=$("$tools/setup-envtest" use "$kubernetes.x" --bin-dir "$PWD/bin/envtest" --print path)
    ln -sf "$assets"/{etcd,kubectl,kube-apiserver} "$tools/"
  fi
}

etcd() {
  [[ -x ${KUBEBUILDER_ASSETS:-/nonexistent}/etcd ]] && return
  echo "==> Building etcd"
  go -C hack/etcd build -ldflags='-s -w' -o "$tools/etcd" go.etcd.io/etcd/server/v3
}

# Only root and CI get their system changed by apt.
system_apt() {
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq --yes)
  [[ $EUID == 0 || ${CI:-} == true ]] || return 1
  [[ $EUID == 0 ]] || apt=(sudo "${apt[@]}")
  "${apt[@]}" update && "${apt[@]}" "$@" >/dev/null
}

get_chromium() {
  if grep -qsx ID=ubuntu /etc/os-release; then
    echo "==> Ubuntu's chromium is only a stub for a snap. Install Chrome, and set CHROMIUM=google-chrome."
    return 1
  fi
  system_apt install --no-install-recommends chromium
}

# Debian 12 has it only inside the package prometheus, and installing that would
# start a server. So the package is unpacked instead.
get_promtool() (
  dir=$(mktemp -d) && trap 'rm -rf "$dir"' EXIT && cd "$dir" || exit
  system_apt check || true
  { apt-get -qq download promtool || apt-get -qq download prometheus; } 2>/dev/null &&
    dpkg-deb --extract ./*.deb . && cp usr/bin/promtool "$tools/"
)

# The tests that need one of these skip without it, except in CI.
optional() {
  have "$1" && return
  echo "==> Getting $1 with apt"
  have apt-get && "get_$1" && return
  echo "==> Could not get $1. Install it yourself to run the tests that need it."
  [[ ${CI:-} != true ]]
}

cert_manager_crds() {
  echo "==> Fetching cert-manager $cert_manager for its CRDs"
  local module=github.com/cert-manager/cert-manager@$cert_manager
  go -C / mod download "$module" # Outside our module, to leave go.sum alone.
  awk 'FNR == 1 { print "---" } 1' "$(go env GOMODCACHE)/$module"/deploy/crds/cert-manager.io_{issuers,certificates}.yaml >"$tools/partial"
  mv "$tools/partial" "$tools/cert-manager-crds"
}

for name; do
  [[ -e $tools/$name ]] && continue
  case $name in
    kube-apiserver | kubectl) control_plane "$name" ;;
    etcd) etcd ;;
    helm) conda_or_go helm kubernetes-helm=4.2 helm.sh/helm/v4/cmd/helm@v4.2.4 ;;
    golangci-lint) conda_or_go golangci-lint golangci-lint=2.12.2 github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2 ;;
    actionlint) conda_or_go actionlint actionlint=1.7.12 github.com/rhysd/actionlint/cmd/actionlint@v1.7.12 ;;
    kind) from_go sigs.k8s.io/kind@v0.33.0 ;;
    promtool) optional promtool ;;
    chromium) [[ -n ${CHROMIUM:-} ]] || optional chromium ;;
    cert-manager-crds) cert_manager_crds ;;
    *) echo "hack/tools.sh: no such tool: $name" >&2 && exit 2 ;;
  esac
done
