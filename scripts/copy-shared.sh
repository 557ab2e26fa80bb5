#!/usr/bin/env bash
# Usage: copy-shared.sh FOLDER
# Copies what every installation has besides the programs: the licence, the changelog, the manual and the examples.
set -euo pipefail
umask 022
mkdir -p "$1"
target=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."

find . -type f \( -path ./LICENSE -o -path ./README.md -o -path ./CHANGELOG.md -o -path './docs/*' -o -path './examples/*' \) \
  -not -name '*.go' -not -path '*/__pycache__/*' -not -path '*/testdata/*' |
  while read -r file; do
    mode=644
    if [[ -x $file ]]; then mode=755; fi
    install -D -m $mode "$file" "$target/$file"
  done
