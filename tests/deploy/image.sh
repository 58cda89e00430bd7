#!/usr/bin/env bash
# Builds deploy/Dockerfile without a Docker engine or a registry, and uses the image. Buildah runs
# the file's steps in a bare Debian root from debootstrap, which stands in for both base images.
set -euo pipefail

usage() {
  cat <<'END'
Usage: image.sh [--bundle ARCHIVE] [--ccache FOLDER]

  --bundle ARCHIVE   take the programs from `./dev bundle`, and skip the stages that compile
  --ccache FOLDER    compile with this cache

Run it as root, after install-tools.sh. UPSWEEP_CUDA, UPSWEEP_CUDA_ARCH and UPSWEEP_JOBS are passed
to the build, which by default is for every GPU architecture.
END
  exit 2
}

fail() {
  echo "image check: $*" >&2
  exit 1
}

root=$(realpath "$(dirname "$0")/../..")
store=$root/build-deploy
archive='' options=()
while (($#)); do
  (($# >= 2)) || usage
  case $1 in
    --bundle) archive=$(realpath -e "$2") ;;
    --ccache) options+=(--volume "$(realpath -e "$2"):/ccache" --build-arg CCACHE_DIR=/ccache) ;;
    *) usage ;;
  esac
  shift 2
done
for name in UPSWEEP_CUDA UPSWEEP_CUDA_ARCH UPSWEEP_JOBS; do
  [[ -z ${!name:-} ]] || options+=(--build-arg "$name=${!name}")
done
((EUID == 0)) || fail "debootstrap needs root"
[[ -x $store/tools/bin/bwrap ]] || fail "run tests/deploy/install-tools.sh first"

work=$(mktemp -d)
container=''
clean_up() {
  [[ -z $container ]] || buildah rm "$container" >/dev/null
  rm -rf "$work"
}
trap clean_up EXIT

# The images stay in a store of the project's own, for the next run.
buildah() {
  BUILDAH_ISOLATION=chroot command buildah --root "$store/images" --runroot "$store/run" "$@"
}

has_image() {
  buildah inspect --type image "$1" &>/dev/null
}

# Usage: make_image NAME BASE [SOURCE TARGET]...
make_image() {
  local name=$1 draft
  draft=$(buildah from --pull-never "$2")
  shift 2
  while (($#)); do
    buildah copy --quiet "$draft" "$1" "$2"
    shift 2
  done
  buildah commit --quiet --rm "$draft" "$name" >/dev/null
}

if ! has_image bare-debian; then
  debootstrap --variant=minbase bookworm "$work/debian" >/dev/null
  make_image bare-debian scratch "$work/debian" /
fi

if [[ $archive ]]; then
  tar -xf "$archive" -C "$work"
  options+=(--build-context "bundle=$work/upsweep")
elif ! has_image bare-micromamba; then
  # What micromamba's own image adds to Debian.
  micromamba=$(type -P micromamba) || fail "the stages that compile need micromamba on PATH"
  authorities=/etc/ssl/certs/ca-certificates.crt
  make_image bare-micromamba bare-debian "$micromamba" /usr/bin/micromamba "$authorities" "$authorities"
fi

buildah build --layers --pull-never --tag upsweep --file "$root/deploy/Dockerfile" "${options[@]}" \
  --build-arg BUILD_BASE=bare-micromamba --build-arg RUN_BASE=bare-debian "$root"

configuration() {
  buildah inspect --type image --format "{{with .OCIv1.Config}}$1{{end}}" upsweep
}
container=$(buildah from --pull-never upsweep)
files=$(buildah mount "$container")
user=$(configuration '{{.User}}')
mapfile -t environment < <(configuration '{{range .Env}}{{println .}}{{end}}')

# As an engine would run it: read-only, with the image's user and environment, in its own network.
timeout 120 "$store/tools/bin/bwrap" --ro-bind "$files" / --proc /proc --dev /dev --chdir / \
  --unshare-net --unshare-pid --die-with-parent --cap-add ALL \
  /usr/bin/env -i "${environment[@]}" \
  setpriv --reuid "${user%:*}" --regid "${user#*:}" --clear-groups --no-new-privs --bounding-set -all \
  bash -s "$(configuration '{{index .Entrypoint 0}}')" <"$root/tests/deploy/inside-image.sh"

echo "image check: passed"
