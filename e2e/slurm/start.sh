#!/bin/sh
# Usage: start.sh SBIN NODES
# Runs Slurm's daemons from the cluster's folder, as the first process of new network, UTS, PID and mount namespaces.
set -eu
sbin=$1

# Slurm finds a job's processes in /proc, which must be that of their PID namespace.
mount -t proc proc /proc
echo localhost >/proc/sys/kernel/hostname
ip link set lo up
# With no other address than 127.0.0.1, getaddrinfo takes the machine for one without IPv4.
ip address add 127.0.0.2/8 dev lo

"$sbin/munged" --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" \
  --pid-file="$PWD/munge.pid" --seed-file="$PWD/munge.seed" --log-file="$PWD/munge.log"
"$sbin/slurmctld" -D &
for number in $(seq "$2"); do
  mkdir "n$number.spool"
  "$sbin/slurmd" -D -N "n$number" -d "$sbin/slurmstepd" &
done
wait
