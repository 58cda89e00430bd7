#!/usr/bin/env bash
# Unpacks a bundle away from the build, and uses it as a machine without the toolchain would.
# Usage: check.sh ARCHIVE
set -euo pipefail

root=$(realpath "$(dirname "$0")/../..")
archive=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
  echo "bundle check: $*" >&2
  exit 1
}

tar xf "$archive"
bundle="$work/moved elsewhere"
mv upsweep "$bundle"

[[ -s $bundle/LICENSE ]] || fail "LICENSE is missing"
"$root/tools/check-libraries.sh" "$bundle" || fail "a library comes from outside"

printf '%s\n' x 1 2 3 4 >input.csv
sums=$(timeout 60 env -i PATH="$bundle/bin" upsweep scan sum input.csv)
[[ $(tail -n +2 <<<"$sums" | xargs) == "1 3 6 10" ]] || fail "the sums of 1 2 3 4 are: $sums"

# Every machine has a libstdc++ of its own, on which a bundle that lacked one would seem to work.
rm "$bundle"/lib/libstdc++.so.*
if "$root/tools/check-libraries.sh" "$bundle" 2>/dev/null; then
  fail "check-libraries.sh accepts a bundle without libstdc++"
fi

echo "bundle check: passed"
