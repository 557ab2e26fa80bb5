#!/usr/bin/env bash
# Usage: unpack-debian.sh FOLDER PACKAGE...
# Unpacks Debian's packages into FOLDER, with the dependencies that this machine lacks. It installs
# nothing and starts no service. A FOLDER that has these packages already is left as it is.
set -euo pipefail

folder=$(realpath -m "$1")
shift
[[ $(cat "$folder/packages" 2>/dev/null) != "$*" ]] || exit 0

fail() {
  echo "unpack-debian: $*" >&2
  exit 1
}

command -v apt-get >/dev/null || fail "this needs Debian's apt-get, to fetch $*"
plan=$(apt-get install --simulate --no-install-recommends "$@") || fail "apt can't find $*; run apt-get update"
mapfile -t packages < <({ printf '%s\n' "$@" && awk '$1 == "Inst" { print $2 }' <<<"$plan"; } | sort -u)

echo "Unpacking ${packages[*]} into $folder" >&2
rm -rf "$folder"
mkdir -p "$folder"/{archives,etc,opt,usr/{bin,sbin,lib}}
# Some packages still put files in /bin, /sbin and /lib, which are links into /usr.
for name in bin sbin lib; do ln -s "usr/$name" "$folder/$name"; done
(cd "$folder/archives" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "${packages[@]}")
for archive in "$folder"/archives/*.deb; do
  dpkg-deb --fsys-tarfile "$archive" | tar -x --keep-directory-symlink -C "$folder"
done
rm -r "$folder/archives"

# An installation would make these links through update-alternatives.
if [[ -e $folder/usr/sbin/xtables-nft-multi ]]; then
  for name in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "$folder/usr/sbin/$name"; done
fi
for name in slurmctld slurmd slurmstepd; do
  [[ ! -e $folder/usr/sbin/$name-wlm ]] || ln -s "$name-wlm" "$folder/usr/sbin/$name"
done
echo "$*" >"$folder/packages"
