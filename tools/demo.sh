#!/usr/bin/env bash
# Starts a server, runs a scan and a histogram through it, and stops it.
# Usage: demo.sh BIN_DIR
set -euo pipefail

PATH=$(realpath "$1"):$PATH
work=$(mktemp -d)
cd "$work"

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

clean_up() {
  kill "$server" 2>/dev/null || true
  wait "$server" || true
  rm -rf "$work"
}

# Prints the server's address once it is ready. Fails if it exits, or takes over a minute.
await_address() {
  for _ in {1..600}; do
    if grep -q '^metrics on ' server.log && grep -q '^listening on ' server.log; then
      sed -n 's/^listening on //p' server.log
      return
    fi
    kill -0 "$server" 2>/dev/null || break
    sleep 0.1
  done
  echo "The server did not start:" | cat - server.log >&2
  return 1
}

start=(upsweep-server --listen 127.0.0.1:0 --metrics-listen 127.0.0.1:0)
printf '\n$ %s &\n' "${start[*]}"
: >server.log
"${start[@]}" >>server.log 2>&1 &
server=$!
trap clean_up EXIT
UPSWEEP_SERVER=$(await_address)
export UPSWEEP_SERVER
cat server.log

printf '%s\n' rain_mm 0 2.5 11 0.5 0 7.25 19 4 >rain.csv
show cat rain.csv
show upsweep scan sum rain.csv
show upsweep histogram rain.csv --bins 4 --range 0 20
