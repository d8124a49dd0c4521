SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := build

MODULE := github.com/mizzen-mesh/mizzen
VERSION ?= 0.1.0
GIT_REVISION := $(shell git rev-parse HEAD 2>/dev/null || echo unknown)
BUILD_STATUS := $(if $(shell git status --porcelain 2>/dev/null),Modified,Clean)
LDFLAGS := -s -w -X $(MODULE)/internal/version.version=$(VERSION) \
	-X $(MODULE)/internal/version.revision=$(GIT_REVISION) -X $(MODULE)/internal/version.status=$(BUILD_STATUS)
# gRPC's trace pages use templates, which keep the linker from dropping unused methods: two fifths of pilot-discovery.
GO_BUILD = go build -tags grpcnotrace -ldflags '$(LDFLAGS)'
PROGRAMS := $(addprefix ./,$(wildcard */cmd/*))

# Tools that the targets below fetch for themselves are kept here.
export MIZZEN_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/mizzen
GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := $(MIZZEN_CACHE)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
WITH_ASSETS := KUBEBUILDER_ASSETS=$$(tools/kube-assets) && export KUBEBUILDER_ASSETS &&
WITH_ENVOY := ENVOY_BIN=$$(tools/envoy-bin) && export ENVOY_BIN &&
WITH_OAUTH2_PROXY := OAUTH2_PROXY_BIN=$$(tools/oauth2-proxy-bin) && export OAUTH2_PROXY_BIN &&
WITH_PROMETHEUS := PROMETHEUS_BIN=$$(tools/prometheus-bin) && export PROMETHEUS_BIN &&

.PHONY: build run test test-compile test-unit golden compat lint lint-prepare gen clean help

build: ## Build the programs into out/.
	@echo Building $(notdir $(PROGRAMS)) into out/
	@CGO_ENABLED=0 $(GO_BUILD) -o out/ $(PROGRAMS)

run: build ## Serve samples/shop on loopback.
	@tools/run-sample

# Many tests mostly wait, so more of them run at once than a small machine has cores. The longest start first.
test: ## Run the tests with the race detector, against a real kube-apiserver, etcd and Envoy.
	$(WITH_ASSETS) $(WITH_ENVOY) $(WITH_OAUTH2_PROXY) $(WITH_PROMETHEUS) CGO_ENABLED=1 go test -race -vet=off -p 3 -parallel 4 -timeout 20m $(TEST_FLAGS) \
		./tests/pilot ./operator/... ./...

# With -race, the linters need the same compiled packages as the tests. This compiles those once for both.
test-compile:
	CGO_ENABLED=1 go list -race -export -test ./... >/dev/null

# It does not pass -short, under which the property tests would try too few inputs.
test-unit: ## Run the tests that need no API server, Envoy or root, without the race detector.
	UNIT_TESTS_ONLY=1 KUBEBUILDER_ASSETS= CGO_ENABLED=0 go test -vet=off $(TEST_FLAGS) \
		$$(CGO_ENABLED=0 go list ./... | grep -v '^$(MODULE)/tests/')

golden: ## Rewrite the golden files of what waypoints and gRPC clients are sent.
	CGO_ENABLED=0 go test ./pilot/internal/derive -run TestGolden -update

compat: ## Check that nothing released has been removed or changed. See docs/reference/compatibility.md.
	$(WITH_ASSETS) CGO_ENABLED=0 go test -tags compat,grpcnotrace -count 1 -vet=off -timeout 20m -v $(COMPAT_FLAGS) ./tests/compat

LINT_ENV ?= CGO_ENABLED=0

lint-prepare: $(GOLANGCI_LINT)

lint: lint-prepare ## Run go vet and golangci-lint.
	$(LINT_ENV) go vet ./...
	$(LINT_ENV) GOGC=400 GOMEMLIMIT=4GiB $(GOLANGCI_LINT) run

gen: ## Regenerate the code that comes from .proto files.
	go generate ./...

clean: ## Remove out/.
	rm -rf out

help: ## List the targets.
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' $(MAKEFILE_LIST)

$(GOLANGCI_LINT):
	CGO_ENABLED=0 GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

# Images, releases, benchmarks and the real-cluster suite keep their targets beside their scripts.
include $(wildcard tools/*.mk)
