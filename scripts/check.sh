#!/usr/bin/env bash
# Runs every static check, and fails at the end if any did.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

# The module github.com/hashicorp/nomad is not open source; nomad/api is a module of its own.
no_nomad_module() {
  local graph
  graph=$(go mod graph) || return
  if grep -E '(^| )github\.com/hashicorp/nomad@' <<<"$graph"; then
    echo "the module github.com/hashicorp/nomad must stay out of the module graph" >&2
    return 1
  fi
}

# The linter knows the packages for tests by name. This also finds one that it hasn't been told of.
programs_have_no_test_code() {
  local packages
  packages=$(go list -deps ./gangctl ./device ./driver) || return
  if grep -E '^caravan/(e2e/|.*test$)' <<<"$packages"; then
    echo "the programs must not import these packages, which are for tests" >&2
    return 1
  fi
}

gangctl_builds_for_macos() {
  CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build -o /dev/null ./gangctl
}

python_sources() {
  find . -name '*.py' -not -path './.*' -not -path './dist/*' | sort
}

# mypy gets one folder at a time, since scripts in different folders may share a name.
python_is_clean() {
  local folder status=0
  ruff check --quiet . || status=1
  while read -r folder; do
    mypy --strict --ignore-missing-imports --no-error-summary "$folder"/*.py || status=1
  done < <(python_sources | sed 's|/[^/]*$||' | uniq)
  return $status
}

# Jobspecs carry their Python in heredocs that are named PYTHON.
python_in_jobspecs_is_clean() {
  local jobspec folder status=0
  folder=$(mktemp -d) || return
  while read -r jobspec; do
    sed -n '/<<PYTHON$/,/^PYTHON$/{//!p}' "$jobspec" >"$folder/$(basename "$jobspec" .nomad.hcl).py"
  done < <(grep -rl '<<PYTHON$' examples)
  ruff check --quiet --no-cache "$folder" || status=1
  mypy --strict --ignore-missing-imports --no-error-summary "$folder"/*.py || status=1
  rm -rf "$folder"
  return $status
}

go_is_clean() {
  golangci-lint run --allow-serial-runners ./...
}

for linter in golangci-lint ruff mypy; do
  if ! command -v "$linter" >/dev/null; then
    echo "$linter is missing: run scripts/install-linters.sh" >&2
    exit 1
  fi
done

status=0
for check in no_nomad_module programs_have_no_test_code go_is_clean python_is_clean python_in_jobspecs_is_clean gangctl_builds_for_macos; do
  echo "==> ${check//_/ }"
  "$check" || status=1
done
exit $status
