.PHONY: e2e-prepare e2e conformance bench-cni bench-start

e2e-prepare: images
	$(MAKE) release RELEASE_PLATFORMS=$$(go env GOOS)-$(ARCH) RELEASE_DIR=out/e2e/release
	HUB='$(HUB)' TAG='$(TAG)' tools/e2e-prepare

e2e: e2e-prepare ## Run the suite on two real nodes. Needs root; see docs/internals/e2e.md.
	HUB='$(HUB)' TAG='$(TAG)' tools/e2e $(E2E_FLAGS)

conformance: ## Run the Gateway API's tests on two real nodes. Needs root and Istio's programs; see docs/reference/gateways-deploy.md.
	$(MAKE) e2e E2E_FLAGS='-tags e2e,grpcnotrace,conformance -timeout 90m -run Conformance $(E2E_FLAGS)'

bench-cni: build ## Measure the CNI plugin and the node agent. Needs root; see docs/reference/node-agent.md.
	tools/bench-cni

bench-start: ## Time new pods to their first mesh connection, on two real nodes. Needs root and ZTUNNEL_BIN; see docs/internals/e2e.md.
	$(MAKE) e2e E2E_FLAGS='-run NONE -bench FirstConnection -benchtime 15x $(E2E_FLAGS)'
