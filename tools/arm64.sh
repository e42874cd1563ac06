#!/usr/bin/env bash
# Runs Python for arm64 under emulation, on Debian. Nothing outside DIR changes.
#
#   arm64.sh unpack DIR         puts Debian's arm64 Python in DIR
#   arm64.sh install DIR ARG... installs packages for it, with the pip of $PYTHON
#   arm64.sh python DIR ARG...  runs it
set -euo pipefail
verb=$1 dir=$(realpath -m "$2")
shift 2
root=$dir/root packages=$dir/packages

case $verb in
unpack)
  mkdir -p "$dir"/apt/{lists,archives}/partial "$root"
  : >"$dir/apt/status"
  sources=/etc/apt/sources.list.d/debian.sources
  [ -e $sources ] || sources=/etc/apt/sources.list
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State="$dir/apt" -o Dir::State::status="$dir/apt/status" -o Dir::Cache="$dir/apt"
    -o Dir::Etc::SourceList=$sources -o Dir::Etc::SourceParts=- -o Acquire::Languages=none -o Debug::NoLocking=1)
  "${apt[@]}" update
  "${apt[@]}" install --download-only --yes --no-install-recommends python3 libstdc++6
  for archive in "$dir"/apt/archives/*.deb; do dpkg-deb --extract "$archive" "$root"; done
  [ -e "$root/lib" ] || ln -s usr/lib "$root/lib"
  rm -r "$dir/apt"
  ;;
install)
  release=$(readlink "$root/usr/bin/python3")
  platforms=(--platform=manylinux2014_aarch64 --platform=manylinux_2_{17..28}_aarch64)
  "${PYTHON:-python3}" -m pip install --quiet --upgrade --no-compile --only-binary=:all: "${platforms[@]}" \
    --python-version="${release#python}" --target="$packages" "$@"
  ;;
python)
  qemu=$(command -v qemu-aarch64 || command -v qemu-aarch64-static) ||
    { echo "qemu-aarch64 was not found: apt-get install --no-install-recommends qemu-user" >&2 && exit 1; }
  # Workers are programs for arm64 too, so the kernel must hand them to QEMU. A new user namespace
  # has a table of its own for that, from Linux 6.7 on. The pattern is an ELF header for arm64.
  magic='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
  mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
  # QEMU's default processor has features that are slow to emulate.
  export QEMU_LD_PREFIX=$root QEMU_CPU=neoverse-n1 PYTHONPATH=$packages
  exec unshare --map-root-user --mount sh -c '
    mount -t binfmt_misc none "$1" && printf %s "$2" >"$1/register" && shift 2 && exec "$@"' \
    sh "$(mkdir -p "$dir/binfmt" && echo "$dir/binfmt")" ":arm64:M::$magic:$mask:$qemu:F" "$root/usr/bin/python3" "$@"
  ;;
*)
  echo "unknown command $verb" >&2
  exit 2
  ;;
esac
