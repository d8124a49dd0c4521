SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := build

MODULE := github.com/mizzen-mesh/mizzen
VERSION ?= 0.1.0
GIT_REVISION := $(shell git rev-parse HEAD 2>/dev/null || echo unknown)
BUILD_STATUS := $(if $(shell git status --porcelain 2>/dev/null),Modified,Clean)
LDFLAGS := -s -w -X $(MODULE)/internal/version.version=$(VERSION) \
	-X $(MODULE)/internal/version.revision=$(GIT_REVISION) -X $(MODULE)/internal/version.status=$(BUILD_STATUS)
PROGRAMS := $(addprefix ./,$(wildcard */cmd/*))

# Tools that the targets below fetch for themselves are kept here.
export MIZZEN_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/mizzen
GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := $(MIZZEN_CACHE)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

.PHONY: build run test lint gen bench clean help

build: ## Build the programs into out/.
	CGO_ENABLED=0 go build -ldflags '$(LDFLAGS)' -o out/ $(PROGRAMS)

run: build ## Serve samples/shop on loopback.
	@tools/run-sample

test: ## Run the tests with the race detector, against a real kube-apiserver and etcd.
	KUBEBUILDER_ASSETS=$$(tools/kube-assets) && export KUBEBUILDER_ASSETS && go test -race $(TEST_FLAGS) ./...

lint: $(GOLANGCI_LINT) ## Run go vet and golangci-lint.
	CGO_ENABLED=0 go vet ./...
	CGO_ENABLED=0 $(GOLANGCI_LINT) run

gen: ## Regenerate the code that comes from .proto files.
	go generate ./...

bench: ## Run the Go benchmarks.
	go test -run '^$$' -bench . -benchmem ./...

clean: ## Remove out/.
	rm -rf out

help: ## List the targets.
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' $(MAKEFILE_LIST)

$(GOLANGCI_LINT):
	CGO_ENABLED=0 GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

# Images, releases and the real-cluster suite keep their targets beside their scripts.
include $(wildcard tools/*.mk)
