.DEFAULT_GOAL := help
MAKEFLAGS += --no-print-directory

# Everything but the race run compiles the way Kyverno is built, so that the
# Kubernetes libraries are compiled once.
export CGO_ENABLED := 0
export PATH := $(CURDIR)/bin/tools:$(PATH)
# The linter's cache has file paths in it, so one that another checkout filled gives false findings.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache

# The compiler, the linter and the tests spend about a fifth of their time collecting garbage otherwise.
# The demo and the benchmark leave it alone, since gpol-reaper would inherit it.
build control-plane lint test-unit test-e2e bin/kyverno/%: export GOGC ?= 300

# Newest first; e2e/cluster has the same list.
KYVERNO_VERSIONS := v1.19.1 v1.18.2
KYVERNO ?= $(firstword $(KYVERNO_VERSIONS))
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
# Two packages run at once. Those that mostly wait go beside the scenarios, which keep the cores busy, and the short ones go last.
E2E ?= $(addprefix ./e2e,/ /settings /install /cli /faults /browser /reports /remedies /...)
# Half of Kyverno's code is clients for clouds and signatures. No test runs those, and they compile quicker without optimization.
UNUSED_BY_TESTS := buf.build cloud.google.com cuelang.org gitlab.com oras.land $(addprefix github.com/,Azure AzureAD ProtonMail alibabacloud-go aliyun aws \
	google/certificate-transparency-go google/go-github hashicorp/vault lestrrat-go open-policy-agent sigstore syndtr)
# So do its generated clients, which only pass calls on.
UNOPTIMIZED := $(UNUSED_BY_TESTS) google.golang.org/grpc $(addprefix github.com/kyverno/kyverno/pkg/,client clients)
# The newer Kyverno shares these with gpol-reaper, which has compiled them already.
bin/kyverno/v1.18.2/%: UNOPTIMIZED += k8s.io/api $(addprefix k8s.io/client-go/,applyconfigurations informers kubernetes listers)
BUILD_KYVERNO = build -ldflags='-s -w' $(UNOPTIMIZED:%=-gcflags='%/...=-N -l -dwarf=false')
# go test -fuzz would compile every library once more, to follow its branches too.
FUZZ_OUR_CODE := -gcflags='./...=-d=libfuzzer'
SETUP ?= $(KYVERNO)
CONTROLLER_GEN := go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.21.0

.PHONY: help
help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' Makefile

.PHONY: demo
demo: cluster-tools build ## Watch an orphan get cleaned, a role get mended and a wrong deletion get stopped, on a local cluster
	@go build -o bin/demo ./e2e/demo
	@exec bin/demo

.PHONY: build
build: ## Build bin/gpol-reaper
	@echo "==> Building bin/gpol-reaper"
	@go build -ldflags '-X github.com/gpol-reaper/gpol-reaper/internal/version.stamp=$(VERSION)' -o bin/gpol-reaper ./cmd/gpol-reaper

.PHONY: test
test: ## Run every test
	@$(MAKE) test-unit RACE=1
	@$(MAKE) test-e2e

.PHONY: test-unit
test-unit: ## Run the unit tests, and fuzz briefly; RACE=1 adds the race detector, as make test does
	@hack/tools.sh promtool
	@echo "==> Unit tests"
	$(if $(RACE),CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -race -count=1,go test) -vet=off -timeout=30m $$(go list ./... | grep -v '/e2e\(/\|$$\)')
	@echo "==> Fuzzing the admission handler"
	go test -vet=off -run='^$$' $(FUZZ_OUR_CODE) ./webhook -args -test.fuzz=FuzzReview -test.fuzztime=300000x -test.fuzzminimizetime=20x -test.fuzzcachedir='$(CURDIR)/bin/fuzz'

.PHONY: test-e2e
test-e2e: tools build ## Run the scenarios and the install tests on real Kyverno
	@hack/tools.sh chromium
	@echo "==> Tests on a real API server with Kyverno $(KYVERNO_VERSIONS) (several minutes)"
	CGO_ENABLED=1 go build -race -o bin/gpol-reaper-race ./cmd/gpol-reaper
	GPOL_REAPER_RACE_BIN='$(CURDIR)/bin/gpol-reaper-race' go test -vet=off -count=1 -timeout=45m $(E2E)

.PHONY: scenario
scenario: cluster-tools build ## Run the scenarios whose names match NAME, such as NAME=role-is-lowered
	@test -n '$(NAME)' || { echo "Say which: make scenario NAME=role-is-lowered"; exit 2; }
	E2E_SCENARIOS='$(NAME)' go test -vet=off -count=1 -v ./e2e -run 'TestScenarios/^$(SETUP)$$'

.PHONY: bench
bench: cluster-tools build ## Measure speed and memory on a local cluster
	go run ./e2e/bench

.PHONY: e2e-kind
e2e-kind: build ## Run the scenarios on a kind cluster (needs Docker)
	@hack/tools.sh kind helm kubectl
	hack/e2e-kind.sh $(KYVERNO)

.PHONY: lint
lint: ## Check formatting, code, workflows, the chart and the plain manifest
	@hack/tools.sh golangci-lint actionlint helm
	@echo "==> Linting"
	@files=$$(gofmt -l $$(go list -f '{{.Dir}}' ./...)) && test -z "$$files" || { echo "Run gofmt -w on: $$files"; exit 1; }
	go vet ./...
	bin/tools/golangci-lint run
	bin/tools/actionlint .github/workflows/*.yaml
	bin/tools/helm lint --quiet --strict manifests/chart
	@hack/manifest.sh | diff -u manifests/install.yaml - || { echo "manifests/install.yaml is stale: run make manifests"; exit 1; }

.PHONY: generate
generate: ## Regenerate the CRD, its deep copies and the plain manifest
	$(CONTROLLER_GEN) object crd paths=./internal/api/... output:crd:dir=manifests/chart/files
	@$(MAKE) manifests

.PHONY: manifests
manifests: ## Render manifests/install.yaml from the chart
	@hack/tools.sh helm
	hack/manifest.sh >bin/install.yaml && mv bin/install.yaml manifests/install.yaml

.PHONY: dist release
dist: ## Build release archives, the chart and the manifest into dist/; IMAGE= and DIGEST= name their image
	@hack/tools.sh helm
	@hack/dist.sh $(VERSION) $(PLATFORMS)
release: dist

.PHONY: tools
tools: cluster-tools $(KYVERNO_VERSIONS:%=bin/kyverno/%/install.yaml) bin/kyverno/$(firstword $(KYVERNO_VERSIONS))/reports-controller ## Get the control plane and build each supported Kyverno, under bin/
	@hack/tools.sh cert-manager-crds promtool

.PHONY: downloads
downloads:
	@hack/tools.sh kube-apiserver kubectl helm golangci-lint actionlint cert-manager-crds promtool chromium
	@for module in hack/etcd $(KYVERNO_VERSIONS:%=hack/kyverno/%); do go -C $$module mod download || exit; done

.PHONY: cluster-tools
cluster-tools: control-plane bin/kyverno/$(KYVERNO)/install.yaml

.PHONY: control-plane
control-plane:
	@hack/tools.sh kube-apiserver kubectl etcd helm

bin/kyverno/%/reports-controller: | bin/kyverno/%/install.yaml
	@echo "==> Building the reports controller of Kyverno $*"
	@go -C hack/kyverno/$* $(BUILD_KYVERNO) -o '$(CURDIR)/$@' github.com/kyverno/kyverno/cmd/reports-controller

# install.yaml comes last, so an interrupted build is taken up again.
bin/kyverno/%/install.yaml:
	@echo "==> Building Kyverno $* from source (once; 5 to 8 minutes on two cores)"
	@mkdir -p $(@D)
	@go -C hack/kyverno/$* $(BUILD_KYVERNO) -o '$(CURDIR)/$(@D)/' tool
	@cp "$$(go -C hack/kyverno/$* list -m -f '{{.Dir}}' github.com/kyverno/kyverno)/config/install-latest-testing.yaml" $@
