#!/usr/bin/env bash
# Usage: build-release.sh COMMIT
# Prints a folder with the three programs of an earlier release, which it builds under .tools/ the
# first time. COMMIT is a full hash. A clone that lacks the commit, such as a shallow one, fetches
# it from its origin.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
commit=${1:?usage: build-release.sh COMMIT}
programs=$root/.tools/release-$commit

fail() {
  echo "build-release: $*" >&2
  echo "Use a clone with the project's history, or put the three programs of that commit into $programs." >&2
  exit 1
}

has_commit() {
  git -C "$root" cat-file -e "$commit^{commit}" 2>/dev/null
}

if [[ ! -d $programs ]]; then
  [[ -e $root/.git ]] || fail "$root is not a git clone, so it lacks the commit $commit."
  has_commit || GIT_TERMINAL_PROMPT=0 git -C "$root" fetch --quiet --no-tags origin "$commit" >&2 ||
    fail "this clone lacks the commit $commit, and can't fetch it from its origin."

  mkdir -p "$root/.tools"
  source_dir=$(mktemp -d "$root/.tools/release-source.XXXXXX")
  trap 'rm -rf "$source_dir"' EXIT
  git -C "$root" archive "$commit" | tar -x -C "$source_dir"
  make -C "$source_dir" build >&2
  # The folder appears whole or not at all, and another build may have got there first.
  mv -T "$source_dir/bin" "$programs" || [[ -d $programs ]]
fi
echo "$programs"
