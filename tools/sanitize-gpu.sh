#!/usr/bin/env bash
# Runs the GPU tests under compute-sanitizer's memcheck and racecheck. It needs a GPU.
# Usage: sanitize-gpu.sh [BIN_DIR] [PROCESSES]
set -euo pipefail

bin=${1:-$(dirname "$0")/../build/bin}
processes=${2:-4}
logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT

# The tools slow kernels by orders of magnitude, so the tests that only repeat or enlarge the others
# are left out.
filter='*Gpu*:-*Huge*:*Hundred*:*LargeScans*:*BackendOrPlacement*'

status=0
for tool in memcheck racecheck; do
  if [[ $tool == racecheck ]]; then
    # Slower again: a fifth of each property's seeds, and not the test of thousands of tiny launches.
    export UPSWEEP_TEST_PERCENT=20
    filter+=':*IntegerLimits*'
  fi
  pids=()
  for ((shard = 0; shard < processes; ++shard)); do
    GTEST_TOTAL_SHARDS=$processes GTEST_SHARD_INDEX=$shard \
      compute-sanitizer --tool "$tool" --error-exitcode 1 "$bin/upsweep-kernels-test" \
      --gtest_brief=1 --gtest_filter="$filter" >"$logs/$shard" 2>&1 &
    pids+=($!)
  done
  for shard in "${!pids[@]}"; do
    if wait "${pids[shard]}" && ! grep -q SKIPPED "$logs/$shard"; then
      echo "$tool: $(grep -E 'PASSED|SUMMARY' "$logs/$shard" | tr '\n' ' ')"
    else
      head -n 40 "$logs/$shard"
      status=1
    fi
  done
done
exit "$status"
