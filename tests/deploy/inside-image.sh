#!/usr/bin/env bash
# What image.sh runs inside the image.
# Usage: inside-image.sh ENTRYPOINT
set -euo pipefail

fail() {
  echo "image check: $*" >&2
  exit 1
}

((EUID != 0)) || fail "the image runs as root"
[[ -s /opt/upsweep/LICENSE ]] || fail "the licence is missing"
[[ ! -e /src ]] || fail "the sources are in the image"

refusal=$(timeout 20 "$1" 2>&1) && fail "the server serves other hosts without TLS"
[[ $refusal == *--insecure* ]] || fail "without flags, the server says: $refusal"

"$1" --insecure &
server=$!
curl --fail --silent --retry 30 --retry-delay 1 --retry-all-errors http://127.0.0.1:9464/readyz ||
  fail "the server does not become ready"

# Only a server that listens on every address answers on this one.
sums=$(seq 4 | upsweep scan sum - --server 127.0.0.2:50051 | xargs)
[[ $sums == "1 3 6 10" ]] || fail "the sums of 1 2 3 4 are: $sums"

kill -TERM "$server"
wait "$server" || fail "on SIGTERM the server exits with $?"
