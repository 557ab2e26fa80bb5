.PHONY: test-slurm

test-slurm: build slurm ## Run scripts and real clients under Slurm and under Caravan, and compare; needs root; ONLY=NAME picks some
	$(WITH_NOMAD) CARAVAN_E2E_BIN="$(CURDIR)/bin" scripts/test-slurm.sh -test.run 'BesideSlurm/($(ONLY))|Manual' $(TESTFLAGS)
