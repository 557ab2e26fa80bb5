.PHONY: bench-placement fuzz-traces

bench-placement: ## Fail if a placement policy has got worse; DATA names the folder of the openb_*.csv files
	CGO_ENABLED=0 $(GO) build -o bin/gangctl ./gangctl
	$(GO) run ./gangctl/internal/sim/bench -data '$(DATA)' $(BENCHFLAGS)

fuzz-traces: ## Fuzz the simulator's CSV readers for a minute each
	for target in FuzzJobs FuzzNodes; do $(GO) test -run '^$$' -fuzz $$target -fuzztime 1m ./gangctl/internal/sim/trace || exit; done
