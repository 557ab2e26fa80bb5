.PHONY: bench-history

bench-history: ## Time lists and bills on a million jobs, as docs/history.md reports; ONLY=sqlite or postgres picks one, JOBS their number
	$(GO) test -run '^$$' -bench 'History/$(ONLY)' -benchtime 10x -timeout 1h -v ./gangctl/internal/control/history $(BENCHFLAGS) -args -jobs $(or $(JOBS),1000000)
