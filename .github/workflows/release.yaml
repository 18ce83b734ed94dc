name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+", "v[0-9]+.[0-9]+.[0-9]+-*"]

permissions: {}

jobs:
  test:
    permissions:
      contents: read
    uses: ./.github/workflows/test.yaml

  image:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
      packages: write
      # These two sign the provenance.
      id-token: write
      attestations: write
    outputs:
      registry: ${{ steps.name.outputs.registry }}
      image: ${{ steps.name.outputs.image }}
      charts: oci://${{ steps.name.outputs.image }}/charts
      digest: ${{ steps.push.outputs.digest }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Name the image after the repository
        id: name
        run: |
          registry=ghcr.io
          echo "registry=$registry" >>"$GITHUB_OUTPUT"
          echo "image=$registry/${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ${{ steps.name.outputs.registry }}
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - uses: docker/build-push-action@v6
        id: push
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          build-args: VERSION=${{ github.ref_name }}
          tags: ${{ steps.name.outputs.image }}:${{ github.ref_name }}
          labels: |
            org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
            org.opencontainers.image.revision=${{ github.sha }}
          sbom: true
          provenance: mode=max
          push: true
      - uses: actions/attest-build-provenance@v3
        # Most plans sign for public repositories only.
        if: ${{ !github.event.repository.private }}
        with:
          subject-name: ${{ steps.name.outputs.image }}
          subject-digest: ${{ steps.push.outputs.digest }}
          push-to-registry: true

  dist:
    needs: image
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
    env:
      IMAGE: ${{ needs.image.outputs.image }}
      DIGEST: ${{ needs.image.outputs.digest }}
      CHARTS: ${{ needs.image.outputs.charts }}
      DOWNLOADS: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache: false
      - uses: mamba-org/setup-micromamba@v2
      - run: hack/release-notes.sh "$GITHUB_REF_NAME" >notes.md
      - run: make dist VERSION="$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: |
            dist
            notes.md
          if-no-files-found: error

  chart:
    needs: [image, dist]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      packages: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: release
      - name: Push the chart with the runner's Helm
        run: |
          helm registry login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm push "dist/gpol-reaper-${GITHUB_REF_NAME#v}.tgz" "$CHARTS"
        env:
          REGISTRY: ${{ needs.image.outputs.registry }}
          CHARTS: ${{ needs.image.outputs.charts }}
          TOKEN: ${{ github.token }}

  # Last, so that every command in the notes has something to install.
  release:
    needs: chart
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: release
      - uses: actions/attest-build-provenance@v3
        if: ${{ !github.event.repository.private }}
        with:
          subject-checksums: dist/checksums.txt
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes-file notes.md --generate-notes --prerelease="$PRERELEASE"
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
