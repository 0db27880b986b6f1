VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= dist
# The slowest packages are named first, so that the others run beside them.
PACKAGES ?= ./test/... ./observer/... ./...
TESTFLAGS ?=
CAMPAIGN ?=
# Each etcd is paired with a kube-apiserver of its time.
MATRIX ?= 3.4:1.30.3 3.5:1.32.3 3.5+3.6:$(OLD_KUBERNETES_VERSION) 3.6:$(KUBERNETES_VERSION) 3.6+3.7:1.36 3.7:1.37 3.7:1.36+1.37 kine:1.37
FUZZTIME ?= 30s
# The race detector needs a C compiler.
RACE ?= $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v $$(go env CC) >/dev/null && echo -race)

KUBERNETES_VERSION := 1.34.3
# `make e2e` upgrades a cluster from this one.
OLD_KUBERNETES_VERSION := 1.33.4
HELM_VERSION := 4.2.0
GOLANGCI_LINT_VERSION := v2.15.0
GOTESTSUM_VERSION := v1.13.0

# Each of these files marks a version as installed in .tools/bin.
GOLANGCI_LINT := .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)
GOTESTSUM := .tools/gotestsum-$(GOTESTSUM_VERSION)

HARNESS_BINARY ?= $(CURDIR)/bin/rvobserver
RUN_TESTS = HARNESS_BINARY='$(HARNESS_BINARY)' .tools/bin/gotestsum
STAMP = -X github.com/rvobserver/rvobserver/cmd/internal/cli.version=$(VERSION)

.PHONY: help
help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-9s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: build
build: ## Build bin/rvobserver
	go build -ldflags '$(STAMP)' -o bin/rvobserver ./cmd/rvobserver

.PHONY: demo
demo: ## Watch the gate catch a lagging member of a local cluster, and diff a damaged key
	@echo 'Compiling the demo, etcd included. The first time, that takes a few minutes and prints nothing.'
	go run ./cmd/rvdemo

.PHONY: test
test: build $(GOTESTSUM) ## Run the quick tests, which need only Go
	$(RUN_TESTS) --format=pkgname --format-hide-empty-pkg --hide-summary=skipped -- -short -count=1 -p=3 -timeout=5m $(TESTFLAGS) $(PACKAGES)

# A flood fills both cores, and beside other tests its servers starve. So the floods run alone, unless the run is narrowed.
FLOODS := $(if $(TESTFLAGS)$(filter-out file,$(origin PACKAGES)),,^TestFlood)
RUN_ALL = $(RUN_TESTS) --format=testname --post-run-command=hack/no-skip.sh -- $(RACE) -count=1 -p=2 -timeout=30m

.PHONY: test-all
test-all: build $(GOTESTSUM) ## Run every test, with -race and real servers, and name any that is skipped
	$(if $(FLOODS),$(RUN_ALL) -run '$(FLOODS)' ./test/deploy)
	$(RUN_ALL) -skip '$(FLOODS)' $(TESTFLAGS) $(PACKAGES)

.PHONY: lint
lint: $(GOLANGCI_LINT) ## Run go vet and golangci-lint
	go vet -tags=e2e,install,kine,mixed $(PACKAGES)
	.tools/bin/golangci-lint run $(PACKAGES)
	go vet -C hack/image ./...
	cd hack/image && ../../.tools/bin/golangci-lint run ./...

$(GOLANGCI_LINT): PROGRAM = github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
$(GOTESTSUM): PROGRAM = gotest.tools/gotestsum@$(GOTESTSUM_VERSION)
$(GOLANGCI_LINT) $(GOTESTSUM):
	GOBIN='$(CURDIR)/.tools/bin' go install $(PROGRAM)
	@rm -f .tools/$(notdir $(firstword $(subst @, ,$(PROGRAM))))-v* && touch $@

.PHONY: generate
generate: ## Rewrite what is made from the code: the reference of flags, metrics and messages, and the copies of the alerts
	go test ./cmd/internal/cli ./metrics ./internal/core/cause ./test/deploy -run 'TestHelp|Reference|ArePinned|PrometheusRule' -update

.PHONY: tools
tools: ## Install kube-apiserver, kubectl, kubeadm and helm from conda-forge into .tools/
	@hack/install-kubernetes.sh $(KUBERNETES_VERSION) .tools/bin
	@hack/conda.sh .tools/helm-$(HELM_VERSION) helm kubernetes-helm=$(HELM_VERSION)
	@ln -sf "$(CURDIR)/.tools/helm-$(HELM_VERSION)/bin/helm" .tools/bin/

.PHONY: bench
bench: ## Measure the gate beside its baselines
	go test -run '^$$' -bench . -timeout=60m ./test/bench

.PHONY: campaign
campaign: ## Judge a million answers under random faults; CAMPAIGN='-questions 0 -faults 60' shortens it
	go run ./test/campaign $(CAMPAIGN)

.PHONY: matrix
matrix: $(GOTESTSUM) ## Run the tests on each supported etcd and kube-apiserver; MATRIX='3.7:1.37' narrows it
	@KUBERNETES_VERSION=$(KUBERNETES_VERSION) TESTFLAGS='$(TESTFLAGS)' hack/matrix.sh $(MATRIX)

.PHONY: e2e
e2e: build tools ## Run the operators' page on a kubeadm cluster in namespaces, as root; TESTFLAGS='-run Reboot -keep'
	@hack/install-e2e.sh $(OLD_KUBERNETES_VERSION)
	@$(MAKE) image PLATFORMS=linux/$$(go env GOARCH) VERSION=e2e DIST=.tools/e2e
	go test ./test/e2e -tags=e2e -v -count=1 -failfast -timeout=3h -old=$(OLD_KUBERNETES_VERSION) -new=$(KUBERNETES_VERSION) $(TESTFLAGS)

.PHONY: fuzz
fuzz: ## Fuzz each parser for FUZZTIME (30s)
	@hack/fuzz.sh $(FUZZTIME) $(PACKAGES)

.PHONY: dist
dist: ## Build release archives and checksums in dist/; PLATFORMS=linux/amd64 narrows it
	@hack/dist.sh '$(DIST)' '$(VERSION)' '$(STAMP)' $(PLATFORMS)

# Only the command line sets this, so that a stray variable publishes nothing.
PUSH :=

.PHONY: image
image: ## Build the OCI image in dist/, or with PUSH=REGISTRY/NAME:TAG push it; PLATFORMS narrows it
	@go build -C hack/image -o '$(CURDIR)/.tools/image' .
	@.tools/image -version '$(VERSION)' -ldflags '$(STAMP)' -folder '$(DIST)' -push '$(PUSH)' $(filter-out darwin/%,$(PLATFORMS))

.PHONY: clean
clean: ## Remove bin/ and dist/
	rm -rf bin dist
