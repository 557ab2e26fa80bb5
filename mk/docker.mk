.PHONY: test-docker

DOCKER_PACKAGES := docker.io containerd runc tini iptables iproute2 busybox-static containernetworking-plugins

test-docker: build ## Run held jobs under a Docker engine of its own; needs root (see docs/containers.md)
	scripts/unpack-debian.sh .tools/docker $(DOCKER_PACKAGES)
	$(WITH_NOMAD) CARAVAN_E2E_BIN="$(CURDIR)/bin" $(GO) test -count=1 -timeout 30m -tags docker $(TESTFLAGS) ./e2e/docker
