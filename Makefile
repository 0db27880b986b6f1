VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= dist
PACKAGES ?= ./...
TESTFLAGS ?=
CAMPAIGN ?=
MATRIX ?= 3.4 3.5 3.6 3.7 3.5+3.6 3.6+3.7 1.30.3 $(KUBERNETES_VERSION)
FUZZTIME ?= 30s
# The race detector needs a C compiler.
RACE ?= $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v $$(go env CC) >/dev/null && echo -race)

KUBERNETES_VERSION := 1.34.3
GOLANGCI_LINT_VERSION := v2.15.0
STAMP = -X github.com/rvobserver/rvobserver/internal/cli.version=$(VERSION)

.PHONY: help
help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-9s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: build
build: ## Build bin/rvobserver
	go build -ldflags '$(STAMP)' -o bin/rvobserver ./cmd/rvobserver

.PHONY: demo
demo: ## Watch the gate catch a lagging member of a local cluster
	go run ./cmd/rvdemo

# Tests start whole clusters, so two packages at once would starve a small machine.
.PHONY: test
test: ## Run the tests, and list any that a missing program made skip
	go run ./hack/gotest $(RACE) -count=1 -p=1 -timeout=30m $(TESTFLAGS) $(PACKAGES)

.PHONY: lint
lint: .tools/golangci-lint-$(GOLANGCI_LINT_VERSION) ## Run go vet and golangci-lint
	go vet $(PACKAGES)
	.tools/bin/golangci-lint run $(PACKAGES)

.tools/golangci-lint-$(GOLANGCI_LINT_VERSION):
	GOBIN='$(CURDIR)/.tools/bin' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	@rm -f .tools/golangci-lint-* && touch $@

.PHONY: tools
tools: ## Install kube-apiserver and kubectl from conda-forge into .tools/
	@hack/install-kubernetes.sh $(KUBERNETES_VERSION) .tools/bin

.PHONY: bench
bench: ## Measure the gate beside its baselines
	go test -run '^$$' -bench . -timeout=30m ./test/bench

.PHONY: campaign
campaign: ## Judge a million answers under random faults; CAMPAIGN='-questions 0 -faults 50' shortens it
	go run ./test/campaign $(CAMPAIGN)

.PHONY: matrix
matrix: ## Run the tests on each supported etcd and kube-apiserver; MATRIX='3.5 1.30.3' narrows it
	@KUBERNETES_VERSION=$(KUBERNETES_VERSION) TESTFLAGS='$(TESTFLAGS)' hack/matrix.sh $(MATRIX)

.PHONY: fuzz
fuzz: ## Fuzz each parser for FUZZTIME (30s)
	@hack/fuzz.sh $(FUZZTIME) $(PACKAGES)

.PHONY: dist
dist: ## Build release archives and checksums in dist/; PLATFORMS=linux/amd64 narrows it
	@hack/dist.sh '$(DIST)' '$(VERSION)' '$(STAMP)' $(PLATFORMS)

.PHONY: clean
clean: ## Remove bin/ and dist/
	rm -rf bin dist
