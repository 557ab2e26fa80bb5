.PHONY: bench bench-controller bench-agents slurm

bench: bench-controller bench-agents ## Take the figures of docs/benchmarks.md and docs/sizing.md

bench-controller: ## Time the controller's cycle on 5,000 nodes with 10,000 waiting gangs
	$(GO) test -run '^$$' -bench Cycle -benchtime 10x -timeout 1h ./gangctl/internal/control/loop $(BENCHFLAGS)

bench-agents: build ## Compare with plain Nomad on real agents; ONLY=Start, Busy, Rate, Slices, Held, Proxy or Slurm picks one
	$(WITH_NOMAD) CARAVAN_E2E_BIN="$(CURDIR)/bin" $(GO) test -tags bench -run '^$$' -bench '$(or $(ONLY),.)' -benchtime 1x -timeout 2h ./e2e/bench $(BENCHFLAGS)

slurm: ## Unpack Debian's Slurm under .tools/, so that it takes part in the benchmarks
	scripts/unpack-debian.sh .tools/slurm slurmctld slurmd slurmdbd slurm-client munge mariadb-server-core mariadb-client-core
