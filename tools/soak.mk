.PHONY: soak

# One package at a time, since some of these tests compare times.
soak: ## Run the suites with their long tests: faults, recovery and leaks. It takes about an hour.
	$(WITH_ASSETS) CGO_ENABLED=0 go test -tags soak -p 1 -count=1 -v -timeout 2h $(SOAK_FLAGS) ./tests/...
