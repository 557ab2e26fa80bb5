GPU_KIT := dist/test-gpu

.PHONY: test-gpu test-gpu-kit

test-gpu: test-gpu-kit ## Check fingerprint, pinning, the memory guard and MPS on this machine's GPUs
	$(GPU_KIT)/run $(TESTFLAGS)

test-gpu-kit: build ## Build dist/test-gpu/, whose ./run does the same on a machine without Go or a network
	rm -rf $(GPU_KIT) && mkdir -p $(GPU_KIT)/bin
	$(WITH_NOMAD) cp -L "$$NOMAD_BIN" $(GPU_KIT)/bin/nomad
	cp bin/gangctl bin/nomad-*-caravan $(GPU_KIT)/bin/
	$(CC) -O -o $(GPU_KIT)/bin/cudahold e2e/gpu/testdata/cudahold.c -ldl
	CGO_ENABLED=0 $(GO) test -c -tags gpu -o $(GPU_KIT)/bin/gpu.test ./e2e/gpu
	install -m 755 e2e/gpu/testdata/run.sh $(GPU_KIT)/run
