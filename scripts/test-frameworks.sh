#!/usr/bin/env bash
# Installs the frameworks under .tools/frameworks/, and runs their examples. Arguments go to go test.
# The tests get a network namespace with no way out, since frameworks call home by default.
set -euf -o pipefail
cd "$(dirname "$0")/.."

conda=$(command -v micromamba || command -v mamba || command -v conda) || {
  echo "install micromamba, mamba or conda first: the frameworks come from conda-forge" >&2
  exit 1
}
while read -r name packages; do
  prefix=$PWD/.tools/frameworks/$name
  [[ $name == "#" || $(cat "$prefix/.packages" 2>/dev/null) == "$packages" ]] && continue
  echo "installing $packages"
  rm -rf "$prefix"
  # shellcheck disable=SC2086 # One word for each package.
  "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge $packages </dev/null
  echo "$packages" >"$prefix/.packages"
done <examples/frameworks/environments.txt

go test -c -tags frameworks -o .tools/frameworks/test ./e2e/frameworks

exec scripts/without-network.sh .tools/frameworks/test -test.v -test.timeout 40m "$@"
