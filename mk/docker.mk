.PHONY: test-docker test-podman

# The Debian packages for networks and for the test image.
CONTAINER_PACKAGES := runc iptables iproute2 containernetworking-plugins busybox-static
TEST_CONTAINERS = $(WITH_NOMAD) CARAVAN_E2E_BIN="$(CURDIR)/bin" $(GO) test -count=1 -timeout 30m $(TESTFLAGS)

test-docker: build ## Run Caravan jobs under a Docker engine of its own; needs root (see docs/containers.md)
	scripts/unpack-debian.sh .tools/docker docker.io containerd tini $(CONTAINER_PACKAGES)
	$(TEST_CONTAINERS) -tags docker ./e2e/docker

test-podman: build ## Run Caravan jobs under the real podman driver; needs root (see docs/containers.md)
	scripts/unpack-debian.sh .tools/podman podman golang-github-containers-common $(CONTAINER_PACKAGES)
	$(TEST_CONTAINERS) -tags podman ./e2e/podman
