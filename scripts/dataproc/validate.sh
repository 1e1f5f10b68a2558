#!/usr/bin/env bash
# Tries a release on a new Dataproc cluster, with the command that tests TonY's action, and deletes
# the cluster and the uploaded files however that ends. The cluster costs money while it lives.
#
#   validate.sh CLUSTER_PREFIX BUCKET [FLAG...]
#
# The flags go to `gcloud dataproc clusters create`. Any --initialization-actions run before ours.
# The project and the region are gcloud's own settings. TREADLE_DIST names the release, if not dist/.
set -euo pipefail

readonly SAMPLES=/opt/tony/TonY-samples

fail() {
  echo "validate: $1" >&2
  exit "${2:-1}"
}

# Bash handles no signal while a command runs in the foreground.
interruptibly() {
  timeout 45m "$@" &
  running=$!
  local status=0
  wait "$running" || status=$?
  running=''
  return "$status"
}

delete_cluster() {
  local remaining
  timeout 30m gcloud dataproc clusters delete "$cluster" --quiet && return 0
  # It may never have been made.
  remaining=$(timeout 5m gcloud dataproc clusters list --filter="clusterName = $cluster" \
    --format='value(clusterName)') &&
    [[ -z $remaining ]]
}

clean_up() {
  local status=$?
  trap '' HUP INT TERM PIPE
  set +e # A closed terminal must not end this.
  [[ -z $running ]] || { kill "$running" && wait "$running"; }
  if [[ $requested == true ]] && ! delete_cluster; then
    echo "validate: THE CLUSTER MAY STILL BE RUNNING; run: gcloud dataproc clusters delete $cluster" >&2
    status=1
  fi
  timeout 10m gcloud storage rm --recursive "$release" || echo "validate: files may remain in $release" >&2
  rm -f "$output"
  exit "$status"
}

(($# >= 2)) || fail "usage: validate.sh CLUSTER_PREFIX BUCKET [FLAG...]" 2
prefix=$1 bucket=${2#gs://} bucket=${bucket%/}
shift 2
[[ $prefix =~ ^[a-z][a-z0-9-]{0,39}$ ]] ||
  fail "the prefix must be up to 40 lower-case letters, digits and hyphens, and start with a letter" 2
[[ $bucket =~ ^[a-z0-9][A-Za-z0-9._/-]+$ ]] || fail "$(printf %q "$bucket") is not the name of a bucket" 2

# Dataproc itself deletes a cluster that is left behind, as when this script gets SIGKILL.
flags=(--max-age=2h --initialization-action-timeout=30m) earlier_actions=''
while (($#)); do
  case $1 in
    --initialization-actions=*) earlier_actions+=${1#*=}, ;;
    --initialization-actions) earlier_actions+=${2:?--initialization-actions needs a value}, && shift ;;
    # These would make the cluster where the later commands, and so the deletion, do not look.
    --region* | --project* | --account* | --configuration* | --impersonate-service-account* | --flags-file*)
      fail "set ${1%%=*} for all of gcloud's commands, as with CLOUDSDK_DATAPROC_REGION or CLOUDSDK_CORE_PROJECT" 2
      ;;
    --async) fail "the job needs the cluster to be ready; leave out --async" 2 ;;
    *) flags+=("$1") ;;
  esac
  shift
done
# From image 2.2 on, a cluster has no internet by default, and pip needs it.
[[ ${flags[*]} =~ --no-address|public-ip-address|treadle_environment= ]] || flags+=(--public-ip-address)

dist=${TREADLE_DIST:-$(dirname "${BASH_SOURCE[0]}")/../../dist}
(cd "$dist" && sha256sum --check --quiet SHA256SUMS) || fail "$dist is not a whole release; run \`make dist\`"
command -v gcloud >/dev/null || fail "gcloud is not on the PATH; install the Google Cloud CLI"
[[ $(gcloud config get dataproc/region 2>/dev/null) ]] ||
  fail "choose a region, with \`gcloud config set dataproc/region REGION\`" 2

cluster=$prefix-$(od -An -tx4 -N4 /dev/urandom | tr -d ' ')
release=gs://$bucket/$cluster
files=("$dist/SHA256SUMS")
while read -r _ file; do files+=("$dist/$file"); done <"$dist/SHA256SUMS"
output=$(mktemp) running='' requested=false
trap clean_up EXIT
trap 'exit 1' HUP INT TERM PIPE

interruptibly gcloud storage cp "${files[@]}" "$release/" || fail "cannot upload the release to $release"
requested=true
interruptibly gcloud dataproc clusters create "$cluster" \
  "--initialization-actions=$earlier_actions$release/treadle.sh" "--metadata=treadle_release=$release" "${flags[@]}" ||
  fail "cannot create the cluster $cluster"

echo "validate: running the sample on $cluster; its output follows when it ends" >&2
status=0
interruptibly gcloud dataproc jobs submit hadoop "--cluster=$cluster" \
  --class=com.linkedin.tony.cli.ClusterSubmitter "--jars=file://$SAMPLES/tony-cli.jar" -- \
  "--src_dir=$SAMPLES/jobs/TFJob/src" "--task_params=--data_dir /tmp --working_dir /tmp" \
  "--conf_file=$SAMPLES/jobs/TFJob/tony.xml" --executes=mnist_keras_distributed.py \
  "--python_venv=$SAMPLES/deps/tf.zip" --python_binary_path=tf/bin/python3 >"$output" 2>&1 || status=$?
cat "$output"
((status == 0)) || fail "the sample failed"
grep -Eq 'held-out accuracy: (9[0-9]|100)\.' "$output" ||
  fail "the job succeeded, but did not report an accuracy of 90% or more"
echo "validate: passed" >&2
