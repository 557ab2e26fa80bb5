.PHONY: chaos

chaos: build ## Run gangs through faults on three servers, and audit them; CHAOSFLAGS='-gangs 20 -faults 9 -seed 2 -only drain'
	$(WITH_NOMAD) CARAVAN_E2E_BIN="$(CURDIR)/bin" $(GO) test -count=1 -v -timeout 2h -tags chaos ./e2e/chaos $(TESTFLAGS) $(CHAOSFLAGS)
