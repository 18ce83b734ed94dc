#!/usr/bin/env bash
# Usage: IMAGE=REPOSITORY DIGEST=sha256:... CHARTS=oci://... DOWNLOADS=URL hack/release-notes.sh VERSION
# Prints the commands that install a release, as Markdown. DOWNLOADS is where its files are.
set -euo pipefail
version=$1
: "${IMAGE:?}" "${DIGEST:?}" "${CHARTS:?}" "${DOWNLOADS:?}"

cat <<MARKDOWN
## Install

The cluster needs Kyverno. With Helm, this starts in observe mode, which deletes nothing until you set \`mode=enforce\`.
Without cert-manager, add \`--set certManager.enabled=false\`.

\`\`\`sh
helm install gpol-reaper $CHARTS/gpol-reaper --version ${version#v} \\
  --namespace gpol-reaper --create-namespace --set mode=observe --wait
\`\`\`

The plain manifest needs no cert-manager, and **deletes orphans at once**:

\`\`\`sh
kubectl apply -f $DOWNLOADS/install.yaml
\`\`\`

Both run this image, for linux/amd64 and linux/arm64:

\`\`\`
$IMAGE:$version@$DIGEST
\`\`\`

The command line, as \`gpol-reaper\` and as \`kubectl gpol-reaper\`:

\`\`\`sh
platform=linux_amd64 # or linux_arm64, darwin_amd64, darwin_arm64
curl -fsSL "$DOWNLOADS/gpol-reaper_${version}_\$platform.tar.gz" | tar -xzf - gpol-reaper kubectl-gpol_reaper
sudo install gpol-reaper kubectl-gpol_reaper /usr/local/bin/
\`\`\`

## Upgrade

\`\`\`sh
helm upgrade gpol-reaper $CHARTS/gpol-reaper --version ${version#v} \\
  --namespace gpol-reaper --reset-then-reuse-values --wait
\`\`\`

Your values are kept, so take out any \`image\` values of your own to get this image.

## The image's SBOM and provenance

\`\`\`sh
docker buildx imagetools inspect $IMAGE@$DIGEST --format '{{ json .SBOM }}'
docker buildx imagetools inspect $IMAGE@$DIGEST --format '{{ json .Provenance }}'
\`\`\`
MARKDOWN
