.PHONY: test-dashboard test-dashboard-long
TEST_DASHBOARD = $(WITH_NOMAD) CARAVAN_E2E_BIN="$(CURDIR)/bin" SCREENSHOTS="$(abspath $(SCREENSHOTS))" $(GO) test -count=1 -timeout 30m -parallel 4 $(TESTFLAGS)

test-dashboard: build ## Test the dashboard in headless Chromium; SCREENSHOTS=FOLDER keeps pictures
	$(TEST_DASHBOARD) -tags browser ./gangctl/internal/server/dashboard/...

test-dashboard-long: build ## The same, and on the larger cluster of the manual's picture
	$(TEST_DASHBOARD) -tags browser,long ./gangctl/internal/server/dashboard/...
