.PHONY: soak fuzz

# One package at a time, since some of these tests compare times.
soak: ## Run the suites with their long tests: faults, recovery and leaks. It takes about an hour.
	$(WITH_ASSETS) CGO_ENABLED=0 go test -tags soak -p 1 -count=1 -v -timeout 2h $(SOAK_FLAGS) ./tests/...

FUZZ_TIME ?= 30s

fuzz: ## Run each fuzzer for FUZZ_TIME. "make test" runs only their seeds.
	go test -list '^Fuzz' ./... | awk '/^Fuzz/ { names[n++] = $$1 } /^ok/ { while (n) print $$2, names[--n] }' | \
		while read -r package name; do go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZ_TIME) "$$package"; done
