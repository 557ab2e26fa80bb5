#!/bin/sh
# Usage: start.sh SBIN ACCOUNTS NODE...
# Runs Slurm's daemons from the cluster's folder, as the first process of new network, UTS, PID and mount namespaces.
# ACCOUNTS is a list with spaces, whose first is root's default. If it is empty, there is no accounting.
set -eu
sbin=$1 accounts=$2
shift 2

# Slurm finds a job's processes in /proc, which must be that of their PID namespace.
mount -t proc proc /proc
# The nodes' names resolve in jobs.
mount --bind hosts /etc/hosts
echo localhost >/proc/sys/kernel/hostname
ip link set lo up
# With no other address than 127.0.0.1, getaddrinfo takes the machine for one without IPv4.
ip address add 127.0.0.2/8 dev lo

"$sbin/munged" --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" \
  --pid-file="$PWD/munge.pid" --seed-file="$PWD/munge.seed" --log-file="$PWD/munge.log"

if [ -n "$accounts" ]; then
  # Open MPI 5's daemons refuse loopback, so there is one more interface, which leads nowhere.
  ip link add gang0 type veth peer name gang1
  ip address add 192.0.2.1/32 dev gang0
  ip link set gang0 up
  ip link set gang1 up

  # Slurm keeps stored procedures, which need the system's tables.
  mariadb-install-db --no-defaults --basedir="$sbin/.." --datadir="$PWD/db" --user=root --force --skip-name-resolve --skip-test-db
  "$sbin/mariadbd" --no-defaults --basedir="$sbin/.." --datadir="$PWD/db" --socket="$PWD/db.socket" --bind-address=127.0.0.1 \
    --user=root --skip-grant-tables --skip-name-resolve --innodb-flush-log-at-trx-commit=0 &
  until [ -S db.socket ]; do sleep 0.1; done
  "$sbin/slurmdbd" -D &
  until sacctmgr --noheader list cluster; do sleep 0.2; done
  sacctmgr --immediate add cluster lab
  sacctmgr --immediate add qos high
  for account in $accounts; do
    sacctmgr --immediate add account "$account"
    sacctmgr --immediate add user root account="$account" qos=normal,high defaultqos=normal
  done
  sacctmgr --immediate modify user root set defaultaccount="${accounts%% *}"
fi

"$sbin/slurmctld" -D &
for node; do
  mkdir "$node.spool"
  "$sbin/slurmd" -D -N "$node" -d "$sbin/slurmstepd" &
done
wait
