#!/usr/bin/env bash
# An EMR bootstrap action that installs Treadle on each primary node.
#
#   --bootstrap-actions 'Path=s3://BUCKET/treadle/bootstrap.sh,Args=[treadle_release=s3://BUCKET/treadle]'
#
# It hands its KEY=VALUE arguments to the release's install.sh, which checks them. docs/reference/install.md has
# the keys. It runs before Hadoop is installed, so YARN's own settings are in gpu-configurations.json.
set -euo pipefail

readonly ROOT=${TREADLE_INSTALL_ROOT:-}
readonly INSTANCE=$ROOT/mnt/var/lib/info/instance.json
# gpu-configurations.json names this folder.
readonly DEVICES=$ROOT/treadle-cgroup/devices

fail() {
  echo "treadle: $1" >&2
  exit "${2:-1}"
}

install_release() {
  [[ $release ]] || fail "say where the release is, with the argument treadle_release=s3://BUCKET/FOLDER" 2
  [[ $release =~ ^s3://[A-Za-z0-9._+=@/-]+$ ]] ||
    fail "treadle_release must be an s3:// folder of letters, digits and ._+=@/-, and it is $(printf %q "$release")" 2
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  for file in SHA256SUMS install.sh; do
    timeout --foreground 600 aws s3 cp --only-show-errors "$release/$file" "$work/$file" ||
      fail "cannot copy $release/$file; upload all that \`make dist\` builds, and let the instance profile read it"
  done
  (cd "$work" && grep '  install\.sh$' SHA256SUMS | sha256sum --check --status) ||
    fail "$release/install.sh does not match SHA256SUMS; upload the whole release again"
  sudo env "TREADLE_INSTALL_ROOT=$ROOT" bash "$work/install.sh" "$@"
}

# YARN isolates GPUs with version 1 of the devices cgroup, and EMR 7 mounts only version 2.
mount_devices_cgroup() {
  sudo mkdir -p "$DEVICES"
  if ! mountpoint -q "$DEVICES"; then
    sudo mount -t cgroup -o devices treadle-devices "$DEVICES" ||
      fail "cannot mount the devices cgroup, without which YARN cannot isolate GPUs"
  fi
  # The NodeManager makes its own groups there, and its user may not exist yet.
  sudo chmod -R a+rwx "$DEVICES"
}

release='' gpus=false
for setting; do
  case $setting in
    treadle_release=*) release=${setting#*=} release=${release%/} ;;
    tf_gpu=*) gpus=${setting#*=} ;;
  esac
done

[[ -r $INSTANCE ]] || fail "there is no $INSTANCE; off EMR, run the release's install.sh"
if grep -Eq '"isMaster"\s*:\s*true' "$INSTANCE"; then
  install_release "$@"
fi
if [[ ${gpus,,} == true ]]; then
  mount_devices_cgroup
fi
