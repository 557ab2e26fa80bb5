.PHONY: test-parallel-gnu test-frameworks bench-steps

test-parallel-gnu: ## Compare gangctl parallel with GNU parallel, which must be installed
	$(GO) test -tags gnu -run GNU $(TESTFLAGS) ./gangctl/internal/cmd/parallel

test-frameworks: build ## Install the real frameworks from conda-forge, and run their examples; ONLY=NAME picks some
	$(WITH_NOMAD) CARAVAN_E2E_BIN="$(CURDIR)/bin" scripts/test-frameworks.sh -test.run '/$(ONLY)'

bench-steps: build ## Measure gangctl parallel against GNU parallel and Nomad jobs; ONLY=Host, Gang or Memory picks one
	$(WITH_NOMAD) CARAVAN_E2E_BIN="$(CURDIR)/bin" $(GO) test -run '^$$' -bench '$(or $(ONLY),.)' -benchtime 1x -timeout 2h -p 1 ./gangctl/internal/member/parallel ./e2e/steps
