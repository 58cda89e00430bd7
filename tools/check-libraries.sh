#!/usr/bin/env bash
# Fails unless each program of an unpacked bundle loads only glibc and the bundle's own libraries.
# Usage: check-libraries.sh BUNDLE_DIR
set -euo pipefail

bundle=$(realpath "$1")
glibc='^(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util|anl))\.so\.[0-9]+$'
status=0
for program in "$bundle"/bin/*; do
  libraries=$(env -u LD_LIBRARY_PATH -u LD_PRELOAD ldd "$program")
  while read -r name arrow path; do
    path=${path% (0x*}
    [[ $arrow != "=>" || ${name##*/} =~ $glibc || $path == "$bundle"/* ]] && continue
    echo "${program##*/} needs $name from outside the bundle: $path" >&2
    status=1
  done <<<"$libraries"
done
exit "$status"
