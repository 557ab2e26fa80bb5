.PHONY: test-slurm fuzz-slurm

test-slurm: build slurm ## Run scripts and real clients under Slurm and under Caravan, and compare; needs root; ONLY=NAME picks some
	$(WITH_NOMAD) CARAVAN_E2E_BIN="$(CURDIR)/bin" scripts/test-slurm.sh -test.run 'BesideSlurm/($(ONLY))|Manual' $(TESTFLAGS)

fuzz-slurm: ## Fuzz the readers of directives and of host lists for a minute each
	$(GO) test -run '^$$' -fuzz FuzzDirectives -fuzztime 1m ./gangctl/internal/cmd/slurm/sbatch
	$(GO) test -run '^$$' -fuzz FuzzExpand -fuzztime 1m ./gangctl/internal/slurmjob/hostlist
