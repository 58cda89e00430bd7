#!/usr/bin/env bash
# Runs the linters or the formatters on the named files, or on all that git does not ignore.
# Every tool runs even if an earlier one fails. ./dev supplies the toolchain.
# Usage: lint.sh check|format BUILD_DIR JOBS [FILE]...
set -euo pipefail

mode=$1 build_dir=$2 jobs=$3
shift 3
root=$(dirname "$(dirname "$(realpath "$0")")")
if (($#)); then
  listing=$(realpath -e --relative-to="$root" -- "$@")
  cd "$root"
  mapfile -t named <<<"$listing"
  listing=$(find "${named[@]}" -type f)
else
  cd "$root"
  listing=$(git ls-files --cached --others --exclude-standard)
fi

cpp=() python=() typed_python=() proto=() shell=()
while IFS= read -r file; do
  [[ -f $file ]] || continue
  case $file in
    *.cc | *.h | *.cu | *.cuh) cpp+=("$file") ;;
    tests/*.py) python+=("$file") ;;
    *.py) python+=("$file") typed_python+=("$file") ;;
    *.proto) proto+=("--path=$file") ;;
    *.sh | dev | .ci/run) shell+=("$file") ;;
  esac
done <<<"$listing"

failed=()

# Usage: run LABEL ARRAY_NAME COMMAND...   Appends the array's files, if there are any.
run() {
  local label=$1
  local -n files=$2
  ((${#files[@]})) || return 0
  echo "== $label (${#files[@]} files)"
  "${@:3}" "${files[@]}" || failed+=("$label")
}

if [[ $mode == format ]]; then
  run clang-format cpp clang-format -i
  run "ruff's import order" python ruff check --quiet --select I --fix
  run "ruff format" python ruff format --quiet
  run "buf format" proto buf format --write proto
else
  run clang-format cpp clang-format --dry-run --Werror
  run "ruff check" python ruff check --quiet
  run "ruff format" python ruff format --quiet --diff
  protoc -I proto --pyi_out=client/python/src proto/upsweep/v1/*.proto
  run mypy typed_python mypy --no-error-summary
  run "buf lint" proto buf lint proto
  run "buf format" proto buf format --diff --exit-code proto
  run shellcheck shell shellcheck --external-sources
  run clang-tidy cpp python3 tools/tidy.py --build-dir "$build_dir" --jobs "$jobs"
fi

if ((${#failed[@]})); then
  printf 'Failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
