#!/usr/bin/env bash
# Usage: [IMAGE=REPOSITORY [DIGEST=sha256:...]] hack/package.sh VERSION DIRECTORY
# Writes a release's chart and plain manifest. Both name IMAGE:VERSION, pinned to DIGEST.
set -euo pipefail
version=$1 out=$(cd "$2" && pwd) image=${IMAGE:-} digest=${DIGEST:-}
cd "$(dirname "$0")/.."

refuse() { echo "hack/package.sh: $*" >&2 && exit 2; }
[[ $version =~ ^[A-Za-z0-9][A-Za-z0-9._-]*$ ]] || refuse "VERSION is also the image's tag, so it must look like v1.2.3 or v1.2.3-rc.1, not $version"
[[ $image =~ ^([a-z0-9.-]+(:[0-9]+)?(/[a-z0-9._-]+)+)?$ ]] || refuse "IMAGE must be in lower case and have no tag, like registry.example.com/gpol-reaper, not $image"
[[ $digest =~ ^(sha256:[0-9a-f]{64})?$ ]] || refuse "DIGEST must be sha256: and 64 hex digits, not $digest"
[[ -n $image || -z $digest ]] || refuse "DIGEST needs IMAGE"

chart=$(mktemp -d)
trap 'rm -rf "$chart"' EXIT
cp -R manifests/chart/. "$chart"
[[ -z $image ]] || sed "s|^  repository: gpol-reaper\$|  repository: $image|" manifests/chart/values.yaml >"$chart/values.yaml"
[[ -z $digest ]] || printf 'annotations:\n  gpol-reaper.io/image: %s\n' "$image:$version@$digest" >>"$chart/Chart.yaml"

# Helm insists on a semantic version, which an untagged commit does not have.
chart_version=0.0.0-g$version
[[ $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+ ]] && chart_version=${version#v}
bin/tools/helm package "$chart" --version "$chart_version" --app-version "$version" --destination "$out" >/dev/null
hack/manifest.sh "$out/gpol-reaper-$chart_version.tgz" >"$out/install.yaml"
