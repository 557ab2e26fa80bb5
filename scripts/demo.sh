#!/usr/bin/env bash
# Shows fractions sharing a GPU, and a gang that waits and then starts whole, on a local cluster.
# With PAUSE=1 it waits for Enter after each part, which leaves time to look at the dashboard.
set -euo pipefail
cd "$(dirname "$0")/.."

NOMAD_BIN=$(scripts/find-nomad.sh)
export NOMAD_BIN PATH="${CARAVAN_E2E_BIN:-$PWD/bin}:$PATH"
# Nothing that the demo does may reach a cluster of the user's.
for variable in "${!NOMAD_@}" CARAVAN_ADDR CARAVAN_NOMAD_ADDR; do
  [[ $variable == NOMAD_BIN ]] || unset "$variable"
done
export NOMAD_CLI_SHOW_HINTS=false

nomad() { "$NOMAD_BIN" "$@"; }

part() {
  if [[ -n ${PAUSE:-} ]]; then read -rp $'\nPress Enter to go on. '; fi
  printf '\n==> %s\n' "$*"
}

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

quietly() {
  echo "\$ $*"
  "$@" >/dev/null
}

# await WHAT COMMAND... polls the command for up to five minutes.
await() {
  local what=$1 deadline=$((SECONDS + 300))
  shift
  until "$@"; do
    if ((SECONDS > deadline)) || ! kill -0 "$dev" 2>/dev/null; then
      echo "demo: gave up waiting for $what" >&2
      tail -n 20 "$dir/dev.log" "$dir"/logs/controller-*.log >&2
      exit 1
    fi
    sleep 0.3
  done
}

status_has() { [[ $(gangctl status -json "$1" 2>/dev/null) =~ $2 ]]; }

await_state() { await "$1 to be $2" status_has "$1" "\"state\": *\"$2\""; }

clean_up() {
  kill "$dev" 2>/dev/null || true
  if wait "$dev"; then rm -rf "$dir"; fi
}

dir=$(mktemp -d "${TMPDIR:-/tmp}/caravan-demo.XXXXXX")
chmod 755 "$dir"
echo "==> Starting real Nomad agents in $dir: two nodes with two simulated GPUs each"
gangctl dev -proxy -nodes 2 -gpus 2 -dir "$dir" >"$dir/dev.log" 2>&1 &
dev=$!
trap clean_up EXIT
trap 'exit 130' INT TERM
await "the cluster" test -f "$dir/env"
source "$dir/env"
echo "Dashboard: $CARAVAN_ADDR/ui/"
echo "Nomad:     $NOMAD_ADDR/ui, through Caravan's proxy"

# The proxy adds the hold, so the jobspecs can do without.
for example in fraction train; do
  sed '/^  # The hold/,/^$/d' "examples/$example.nomad.hcl" >"$dir/$example.nomad.hcl"
done
cd "$dir"

part "Three jobs of 300 milli share one GPU, and leave the other three whole"
fractions=(notebook eval embed)
print=show # The output of the first is enough.
for name in "${fractions[@]}"; do
  "$print" nomad job run -var "name=$name" -var seconds=3600 fraction.nomad.hcl
  print=quietly
done
show gangctl gpus

part "A gang of four whole GPUs waits, and holds none of the three that are free"
quietly nomad job run -detach -var members=4 -var milli=1000 train.nomad.hcl
await "the reason why train waits" status_has train "3 of 4"
show gangctl status

part "The small jobs stop, and all four members start together"
for name in "${fractions[@]}"; do
  quietly nomad job stop -detach "$name"
done
await_state train succeeded
show gangctl status train
for alloc in $(nomad job allocs -t '{{range .}}{{if eq .ClientStatus "complete"}}{{.ID}} {{end}}{{end}}' train); do
  show nomad alloc logs "${alloc:0:8}" train
done

part "Stopping the cluster. 'make dev' starts one that stays."
