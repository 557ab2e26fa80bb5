GPU_KIT := dist/test-gpu
GPU_KIT_MOST_BYTES := 50000000
STRIP ?= strip
# The four Go programs repeat each other, so the dictionary spans them. Unpacking takes as much memory.
GPU_KIT_XZ = xz --threads=1 $(if $(filter amd64,$(shell $(GO) env GOARCH)),--x86) --lzma2=preset=9,dict=192MiB

.PHONY: test-gpu test-gpu-kit test-gpu-folder test-gpu-torch test-gpu-cgroup2

test-gpu: test-gpu-folder ## Check Caravan on this machine's GPUs, and print a report
	$(GPU_KIT)/run $(TESTFLAGS)

test-gpu-kit: test-gpu-folder ## Build dist/test-gpu.tar.xz, whose ./run does the same on a machine without Go or a network
	rm -f $(GPU_KIT).tar.xz
	set -o pipefail; tar -C dist --sort=name --owner=0 --group=0 --numeric-owner -c test-gpu | $(GPU_KIT_XZ) >$(GPU_KIT).draft
	@bytes=$$(wc -c <$(GPU_KIT).draft); echo "The kit has $$bytes bytes."; \
	  ((bytes < $(GPU_KIT_MOST_BYTES))) || { echo "It must have fewer than $(GPU_KIT_MOST_BYTES)." >&2; exit 1; }
	mv $(GPU_KIT).draft $(GPU_KIT).tar.xz

test-gpu-folder: build
	rm -rf $(GPU_KIT) && mkdir -p $(GPU_KIT)/bin
	$(WITH_NOMAD) install "$$NOMAD_BIN" $(GPU_KIT)/bin/nomad
	install bin/gangctl bin/nomad-*-caravan $(GPU_KIT)/bin/
	$(CC) -O -o $(GPU_KIT)/bin/cudahold e2e/gpu/programs/cudahold.c -ldl
	CGO_ENABLED=0 $(GO) build -o $(GPU_KIT)/run ./e2e/gpu
	$(STRIP) $(GPU_KIT)/run $(GPU_KIT)/bin/*
	cp LICENSE docs/real-hardware.md $(GPU_KIT)/
	chmod -R a+rX $(GPU_KIT)

test-gpu-torch: build ## Run the kit's PyTorch checks on the CPU, with the PyTorch that test-frameworks installs
	$(WITH_NOMAD) CARAVAN_E2E_BIN="$(CURDIR)/bin" $(GO) test -count=1 -tags frameworks -run TorchOnCPU -v $(TESTFLAGS) ./e2e/gpu

test-gpu-cgroup2: build ## Run the kit's check of the hard limit on stand-ins, in the virtual machine of test-cgroup2
	$(GO) test -c -o .tools/vm/gpu.test ./e2e/gpu
	$(WITH_NOMAD) printf '#!/bin/bash\nPATH=%q HOME=%q NOMAD_BIN=%q CARAVAN_E2E_BIN=%q exec %q -test.run WithAHardLimit "$$@"\n' \
	  "$$PATH" "$$HOME" "$$NOMAD_BIN" "$(CURDIR)/bin" "$(CURDIR)/.tools/vm/gpu.test" >.tools/vm/gpu.sh
	chmod +x .tools/vm/gpu.sh
	scripts/run-under-cgroup2.sh .tools/vm .tools/vm/gpu.sh e2e/gpu
