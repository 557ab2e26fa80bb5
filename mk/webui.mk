.PHONY: test-webui
test-webui: build ## Test Nomad's web UI through the proxy in headless Chromium; SCREENSHOTS=FOLDER keeps pictures
	$(WITH_NOMAD) CARAVAN_E2E_BIN="$(CURDIR)/bin" SCREENSHOTS="$(abspath $(SCREENSHOTS))" $(GO) test -count=1 -timeout 30m -tags browser $(TESTFLAGS) ./e2e/webui
