#!/usr/bin/env bash
# A Dataproc initialization action that installs Treadle on each master. Workers need nothing.
#
#   gcloud dataproc clusters create NAME --initialization-actions gs://BUCKET/treadle/treadle.sh \
#       --metadata treadle_release=gs://BUCKET/treadle
#
# It hands the metadata to the release's install.sh, which checks it. docs/reference/install.md has the keys.
set -euo pipefail

readonly KEYS=(treadle_release treadle_environment treadle_python
  worker_instances worker_memory worker_gpus ps_instances ps_memory tf_version tf_gpu)
readonly TIMED_OUT=124

fail() {
  echo "treadle: $1" >&2
  exit "${2:-1}"
}

metadata() { timeout 120 "${TREADLE_INSTALL_ROOT:-}/usr/share/google/get_metadata_value" "attributes/$1"; }

role=$(metadata dataproc-role) || fail "cannot read dataproc-role; off Dataproc, run the release's install.sh"
[[ $role == Master ]] || exit 0

# The command exits differently for a key that is not set than for a read that failed.
absent=0
metadata treadle-no-such-key >/dev/null 2>&1 || absent=$?

settings=()
for key in "${KEYS[@]}"; do
  if value=$(metadata "$key" 2>/dev/null); then
    settings+=("$key=$value")
  elif (($? != absent || absent == TIMED_OUT)); then
    fail "the metadata server did not answer for $key; run this again"
  fi
done

release=$(metadata treadle_release 2>/dev/null) ||
  fail "say where the release is, with --metadata treadle_release=gs://BUCKET/FOLDER" 2
[[ $release =~ ^gs://[A-Za-z0-9._+=@/-]+$ ]] ||
  fail "treadle_release must be a gs:// folder of letters, digits and ._+=@/-, and it is $(printf %q "$release")" 2
release=${release%/}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
if command -v gsutil >/dev/null; then copy=(gsutil -q cp); else copy=(gcloud storage cp); fi
for file in SHA256SUMS install.sh; do
  timeout --foreground 600 "${copy[@]}" "$release/$file" "$work/$file" ||
    fail "cannot copy $release/$file; \
upload all that \`make dist\` builds, and let the cluster's service account read it"
done
(cd "$work" && grep '  install\.sh$' SHA256SUMS | sha256sum --check --status) ||
  fail "$release/install.sh does not match SHA256SUMS; upload the whole release again"

bash "$work/install.sh" "${settings[@]}"
