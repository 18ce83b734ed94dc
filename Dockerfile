# Go cross-compiles, so the build runs natively for every target platform.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
ARG VERSION=dev
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/gpol-reaper/gpol-reaper/internal/version.stamp=$VERSION" \
    -o /gpol-reaper ./cmd/gpol-reaper

# It talks only to the API server, whose CA the pod is given, so it needs no roots.
FROM scratch
ARG VERSION=dev
LABEL org.opencontainers.image.title=gpol-reaper \
      org.opencontainers.image.version=$VERSION \
      org.opencontainers.image.source=https://github.com/gpol-reaper/gpol-reaper \
      org.opencontainers.image.licenses=Apache-2.0
# CEL's timestamp functions take time zones by name.
COPY --from=build /usr/local/go/lib/time/zoneinfo.zip /zoneinfo.zip
ENV ZONEINFO=/zoneinfo.zip
COPY --from=build /gpol-reaper /src/LICENSE /
USER 65532:65532
ENTRYPOINT ["/gpol-reaper"]
