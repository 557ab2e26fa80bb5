#!/bin/sh
# Usage: set-up.sh PACKAGES INTERFACE ADDRESS ARCHIVE COMMAND..., in new network and mount namespaces.
# Prepares the namespaces, writes an image's files to ARCHIVE, and becomes COMMAND.
set -eu
packages=$1 interface=$2 address=$3 archive=$4
shift 4
for kind in mnt net; do [ "$(readlink /proc/self/ns/$kind)" != "$(readlink /proc/$PPID/ns/$kind)" ]; done

# These hide the sockets and the data of an engine that the machine may have.
for dir in /run /var/lib /dev/shm; do mount -t tmpfs -o mode=755 none "$dir"; done
chmod 1777 /dev/shm
for dir in usr etc opt; do
  mkdir -p "/run/changes/$dir" "/run/work/$dir"
  mount -t overlay -o "lowerdir=$packages/$dir:/$dir,upperdir=/run/changes/$dir,workdir=/run/work/$dir" none "/$dir"
done
export PATH="/usr/sbin:/usr/bin:$PATH"
hash -r

ip link set lo up
ip link add "$interface" type bridge
ip address add "$address/24" dev "$interface"
ip link set "$interface" up

mkdir -p /run/image/bin /run/image/tmp
chmod 1777 /run/image/tmp
cp /usr/bin/busybox /run/image/bin/
for name in $(busybox --list); do [ "$name" = busybox ] || ln -s busybox "/run/image/bin/$name"; done
cat >/run/image/bin/report <<'REPORT'
#!/bin/sh
env
echo "NODES=$(cd /dev && find . -name 'nvidia[0-9]*' | cut -c 3- | xargs)"
echo reported
# Nomad's docker driver may lose the output of a container that ends at once.
until grep -q 'reported$' "/alloc/logs/$NOMAD_TASK_NAME.stdout.0"; do sleep 0.1; done
REPORT
chmod 755 /run/image/bin/report
tar -C /run/image -cf "$archive" .

exec "$@"
