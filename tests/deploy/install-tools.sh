#!/usr/bin/env bash
# Installs the programs that these tests need: deploy/environment.yml and promtool into
# build-deploy/tools, and debootstrap and buildah into the system. Needs Debian or Ubuntu.
set -euo pipefail

repository=$(realpath "$(dirname "$0")/../..")

die() {
  echo "install-tools: $*" >&2
  exit 1
}

root=$repository/deploy
# shellcheck source=tools/toolchain.sh
source "$repository/tools/toolchain.sh"
conda_prefix=$repository/build-deploy/tools
debian_packages=(debootstrap buildah)
install_conda_packages
install_debian_packages

# conda-forge has no promtool. Debian 12 has it in the package of the server, which would start
# listening if it were installed.
if [[ ! -x $conda_prefix/bin/promtool ]]; then
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work"
  package=$(apt-cache pkgnames promtool | grep -x promtool || echo prometheus)
  apt-get download -qq "$package"
  dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/bin/promtool
  mv usr/bin/promtool "$conda_prefix/bin/"
fi
