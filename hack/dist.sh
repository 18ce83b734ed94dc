#!/usr/bin/env bash
# Usage: [IMAGE=REPOSITORY [DIGEST=sha256:...]] hack/dist.sh VERSION OS/ARCH...
# Fills dist/ with what a release carries.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$1
shift

rm -rf dist
mkdir dist

echo "==> Packaging the chart and the plain manifest"
hack/package.sh "$version" dist

for platform; do
  echo "==> Building gpol-reaper $version for $platform"
  name=gpol-reaper_${version}_${platform/\//_}
  CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath \
    -ldflags "-s -w -X github.com/gpol-reaper/gpol-reaper/internal/version.stamp=$version" \
    -o "dist/$name/gpol-reaper" ./cmd/gpol-reaper
  cp LICENSE "dist/$name/"
  # A hard link takes no room in the archive, and either name can be moved alone.
  ln "dist/$name/gpol-reaper" "dist/$name/kubectl-gpol_reaper"
  tar -C "dist/$name" -czf "dist/$name.tar.gz" gpol-reaper kubectl-gpol_reaper LICENSE
  rm -r "dist/$name"
done

cd dist
shasum --algorithm 256 -- * >checksums.txt
ls
