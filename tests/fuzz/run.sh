#!/usr/bin/env bash
# Runs one fuzzer. What it learns, and any input that fails, go into BUILD_DIR/fuzz/NAME/.
# Usage: run.sh BUILD_DIR NAME [--from-seeds] [LIBFUZZER_FLAG]...
set -euo pipefail

build_dir=$1 name=$2
shift 2
work=$build_dir/fuzz/$name
corpus=$work/corpus
if [[ ${1:-} == --from-seeds ]]; then
  shift
  corpus=$work/from-seeds
  rm -rf "$corpus"
fi
mkdir -p "$corpus"

"$build_dir/bin/upsweep-$name-fuzzer" -max_len=4096 -timeout=30 -malloc_limit_mb=64 \
  -artifact_prefix="$work/" -print_funcs=0 "$@" "$corpus" "$(dirname "$0")/corpus/$name" 2>&1 |
  tee "$work/log" | grep -Ev '^(INFO:|\[libprotobuf|#[0-9]+\s+(NEW|REDUCE|RELOAD|pulse)|######|".*# Uses:)' |
  sed "s/^/$name: /"
