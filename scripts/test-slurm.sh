#!/usr/bin/env bash
# Installs Slurm's clients under .tools/, and runs the cases of e2e/slurm under Slurm and under Caravan.
# Arguments go to go test. The tests get a network namespace with no way out, since clients call home by default.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/conda.sh

fail() {
  echo "test-slurm: $*" >&2
  exit 1
}

((EUID == 0)) || fail "Slurm's daemons need root"
command -v parallel >/dev/null || fail "install GNU parallel first"
scripts/unpack-debian.sh .tools/snakemake snakemake
# Conda writes an environment's history when all of it is installed.
if [[ ! -s .tools/slurm-clients/conda-meta/history ]]; then
  conda_client >/dev/null || fail "install micromamba, mamba or conda first: the clients come from conda-forge"
  conda_install "$PWD/.tools/slurm-clients" python=3.12 submitit dask-jobqueue pytorch-cpu openmpi mpi4py
fi

go test -c -tags slurm -o bin/slurm.test ./e2e/slurm
# The machine has the same name as in Slurm's own namespaces.
exec scripts/without-network.sh unshare --uts bash -euc '
  echo localhost >/proc/sys/kernel/hostname
  exec bin/slurm.test -test.v -test.timeout 40m "$@"' - "$@"
