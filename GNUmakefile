.DEFAULT_GOAL := help
SHELL := bash

GO ?= go
# Tools that scripts/install-linters.sh put under the checkout come before the machine's own.
export PATH := $(CURDIR)/.tools/bin:$(PATH)

VERSION := $(shell sed -n 's/^const Number = "\(.*\)"$$/\1/p' internal/version/version.go)
# Each plugin is built from the folder that its name holds: nomad-FOLDER-caravan.
PLUGINS := device driver
# Starts a recipe line whose command needs Nomad.
WITH_NOMAD = NOMAD_BIN="$$(scripts/find-nomad.sh)" && export NOMAD_BIN &&

.PHONY: help nvml build test test-unit test-e2e test-long test-compat check demo dev clean

help: ## List these targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | awk -F '\t' '{printf "  %-20s %s\n", $$1, $$2}'

# go-nvml's first compilation prints pages of deprecation warnings. An error shows again in the next step.
nvml:
	@CGO_ENABLED=1 $(GO) build github.com/NVIDIA/go-nvml/pkg/nvml 2>/dev/null || true

build: nvml ## Build gangctl and both plugins into bin/
	CGO_ENABLED=0 $(GO) build -o bin/gangctl ./gangctl
	for plugin in $(PLUGINS); do CGO_ENABLED=1 $(GO) build -o bin/nomad-$$plugin-caravan ./$$plugin || exit; done

test: test-unit test-e2e ## Run the unit and end-to-end tests

test-unit: nvml ## Run the tests outside e2e/
	$(WITH_NOMAD) $(GO) test $(TESTFLAGS) $$($(GO) list ./... | grep -v '^caravan/e2e')

test-e2e: build ## Run the tests on real Nomad agents; TESTFLAGS='-run NAME' picks some
	$(WITH_NOMAD) CARAVAN_E2E_BIN="$(CURDIR)/bin" $(GO) test -count=1 -timeout 30m -p 4 -parallel 4 $(TESTFLAGS) ./e2e/...

test-long: build ## Run the end-to-end tests, with those that take too long for CI
	$(WITH_NOMAD) CARAVAN_E2E_BIN="$(CURDIR)/bin" $(GO) test -count=1 -timeout 120m -p 1 -parallel 4 -tags long $(TESTFLAGS) ./e2e/... ./gangctl/internal/server/leader

NOMAD_VERSIONS ?= 1.9.7 1.11.3
test-compat: ## Run the end-to-end tests on each of NOMAD_VERSIONS
	for version in $(NOMAD_VERSIONS); do nomad=$$(scripts/find-nomad.sh $$version) && NOMAD_BIN=$$nomad $(MAKE) test-e2e || exit; done

check: ## Run the linters; scripts/install-linters.sh installs them
	scripts/check.sh

demo: build ## Show shared GPUs and a gang on a local cluster
	$(WITH_NOMAD) scripts/demo.sh

dev: build ## Run a local cluster with the proxy until Ctrl-C; DEVFLAGS are those of gangctl dev
	$(WITH_NOMAD) exec bin/gangctl dev $(if $(findstring -no-controller,$(DEVFLAGS)),,-proxy) $(DEVFLAGS)

clean: ## Remove bin/ and dist/
	rm -rf bin dist

-include mk/*.mk
