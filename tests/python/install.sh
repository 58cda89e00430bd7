#!/usr/bin/env bash
# Installs the client into a new virtual environment, and runs scans from outside the checkout:
# the wheel with the oldest dependencies that it allows, or a git URL with the newest.
# Usage: install.sh WORK wheel|git   (after setup.sh WORK)
set -euo pipefail

checkout=$(realpath "$(dirname "$0")/../..")
work=$(realpath "$1")
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
cd "$outside"

"$work/env/bin/python3" -m venv --without-pip venv
install=("$work/env/bin/python3" -m pip --python venv/bin/python3 install --quiet --no-compile)

if [[ $2 == wheel ]]; then
  "${install[@]}" --no-deps "$work"/dist/*.whl
  sed -n 's/^Requires-Dist: \(.*\)>=/\1==/p' venv/lib/*/site-packages/upsweep-*/METADATA >oldest.txt
  "${install[@]}" --requirement oldest.txt
else
  # A repository of the working tree, so that what is checked need not have been committed.
  git init --quiet --bare repository
  git=(git --git-dir="$outside/repository" --work-tree="$checkout" -C "$checkout")
  "${git[@]}" add CMakeLists.txt LICENSE client/python proto
  "${git[@]}" -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm Test
  "${install[@]}" "git+file://$outside/repository#subdirectory=client/python"
fi

venv/bin/python3 -I - <<'END'
import importlib.resources

import numpy as np

import upsweep

assert (importlib.resources.files(upsweep) / "py.typed").is_file()
x = np.arange(1 << 20)
with upsweep.local() as client:
    assert client.cumsum([1, 2, 3]) == [1, 3, 6]
    for transport in ("streamed", "shared"):
        np.testing.assert_array_equal(client.cumsum(x, transport=transport), np.cumsum(x))
    with client.put(x) as resident:
        np.testing.assert_array_equal(client.histogram(resident)[0], np.histogram(x)[0])
print("scanned with NumPy", np.__version__)
END
