#!/usr/bin/env bash
# Usage: run-under-cgroup2.sh WORK TEST_PROGRAM FOLDER
# Runs a compiled test from FOLDER in a virtual machine that has only cgroup v2 and no network. The
# guest sees this machine's files read-only. Needs Debian on amd64, with qemu-system-x86, cpio and kmod.
set -euo pipefail

work=$(realpath "$1")

if [ ! -d "$work/debian" ]; then
  kernel=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2; exit }')
  (cd "$work" && apt-get download "$kernel" busybox-static)
  for package in "$work"/*.deb; do dpkg-deb -x "$package" "$work/unpacking"; done
  rm "$work"/*.deb
  [ -e "$work/unpacking/lib" ] || ln -s usr/lib "$work/unpacking/lib"
  depmod -b "$work/unpacking" "$(ls "$work/unpacking/lib/modules")"
  mv "$work/unpacking" "$work/debian"
fi
version=$(ls "$work/debian/lib/modules")

initrd=$work/initrd
rm -rf "$initrd"
mkdir -p "$initrd"/{modules,host,changes,root}
cp "$(find "$work/debian" -type f -name busybox -executable | head -n 1)" "$initrd/busybox"
modprobe -d "$work/debian" -S "$version" --show-depends -a virtio_pci 9pnet_virtio 9p overlay |
  awk '$1 == "insmod" && !seen[$2]++ { printf "%02d %s\n", NR, $2 }' |
  while read -r order module; do cp "$module" "$initrd/modules/$order-${module##*/}"; done

cat >"$initrd/init" <<'INIT'
#!/busybox sh
for module in /modules/*; do /busybox insmod "$module"; done
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
/busybox mount -t tmpfs changes /changes
/busybox mkdir /changes/upper /changes/work
/busybox mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work root /root
/busybox cp /busybox /test /root/
exec /busybox switch_root /root /bin/bash /test
INIT
chmod +x "$initrd/init"

{
  # Tests ask Go where a module's files are.
  printf 'export PATH=/usr/sbin:/usr/bin:/sbin:/bin:%q HOME=%q GOMODCACHE=%q\n' "$(go env GOROOT)/bin" "$HOME" "$(go env GOMODCACHE)"
  printf 'test=%q\ncd %q\n' "$(realpath "$2")" "$(realpath "$3")"
  cat <<'TEST'
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mkdir -p /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs shm /dev/shm
mount -t tmpfs run /run
mount -t cgroup2 cgroup2 /sys/fs/cgroup
/busybox ip link set lo up
echo "Linux $(uname -r), cgroup v2 with: $(cat /sys/fs/cgroup/cgroup.controllers)"
"$test" -test.v -test.timeout 20m
echo "the guest's tests exited with $?"
/busybox poweroff -f
TEST
} >"$initrd/test"
(cd "$initrd" && find . | cpio --quiet -o -H newc) >"$work/initrd.img"

qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 1G -nic none -display none -serial stdio -monitor none -no-reboot \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
  -kernel "$work/debian/boot/vmlinuz-$version" -initrd "$work/initrd.img" \
  -append 'console=ttyS0 quiet panic=-1 cgroup_no_v1=all' </dev/null | tee "$work/console.log"
grep -q "the guest's tests exited with 0" "$work/console.log"
