#!/usr/bin/env bash
# Usage: without-network.sh COMMAND...
# Runs a command in a network namespace with no way out.
set -euo pipefail

namespace=(unshare --net)
((EUID == 0)) || namespace+=(--map-current-user --keep-caps)
# Open MPI 5's daemons refuse loopback, so there is one more interface, which leads nowhere.
exec "${namespace[@]}" bash -euc '
  PATH=$PATH:/usr/sbin:/sbin
  ip link set lo up
  ip link add gang0 type veth peer name gang1
  ip address add 192.0.2.1/32 dev gang0
  ip link set gang0 up
  ip link set gang1 up
  exec "$@"' - "$@"
