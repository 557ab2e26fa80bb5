.PHONY: bench-sched bench-sched-scale test-sched-long

bench-sched: ## Measure backfill, fair share and moves in replays; ONLY picks one, and DATA=FOLDER has Alibaba's trace
	GOGC=800 $(GO) run ./gangctl/internal/sim/benchsched -only "$(ONLY)" -data "$(DATA)"

bench-sched-scale: ## Time one decision on up to 5,000 nodes with 10,000 waiting gangs
	$(GO) test -run '^$$' -bench . ./internal/sched

test-sched-long: ## Run the scheduler's property tests for longer, on new random cases
	$(GO) test -count=1 -timeout 30m ./internal/sched -rapid.seed=0 -rapid.checks=5000
