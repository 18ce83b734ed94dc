#!/usr/bin/env bash
# Usage: hack/dist.sh VERSION OS/ARCH...
# Fills dist/ with what a release carries.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$1
shift

rm -rf dist
mkdir dist
for platform; do
  echo "==> Building gpol-reaper $version for $platform"
  name=gpol-reaper_${version}_${platform/\//_}
  CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath \
    -ldflags "-s -w -X github.com/gpol-reaper/gpol-reaper/internal/version.stamp=$version" \
    -o "dist/$name/gpol-reaper" ./cmd/gpol-reaper
  cp LICENSE "dist/$name/"
  tar -C "dist/$name" -czf "dist/$name.tar.gz" gpol-reaper LICENSE
  rm -r "dist/$name"
done

echo "==> Packaging the chart and the plain manifest"
# Helm insists on a semantic version, which an untagged commit does not have.
chart_version=0.0.0-g$version
[[ $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+ ]] && chart_version=${version#v}
bin/tools/helm package manifests/chart --version "$chart_version" --app-version "$version" --destination dist >/dev/null
hack/manifest.sh "dist/gpol-reaper-$chart_version.tgz" >dist/install.yaml

cd dist
shasum --algorithm 256 -- * >checksums.txt
ls
