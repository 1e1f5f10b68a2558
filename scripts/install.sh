#!/usr/bin/env bash
# Installs a release of Treadle, a TensorFlow environment and a sample job on this machine.
#
#   install.sh treadle_release=FOLDER [KEY=VALUE...]
#
# The Dataproc action and the EMR bootstrap fetch it from the release, and pass their settings on.
# docs/reference/install.md has the keys. TREADLE_INSTALL_ROOT puts a folder before every path.
#
# An install is made in a hidden folder, and one rename of the link /opt/treadle puts it to use.
set -euo pipefail
export LC_ALL=C
umask 022

readonly ROOT=${TREADLE_INSTALL_ROOT:+${TREADLE_INSTALL_ROOT%/}}
readonly CURRENT=$ROOT/opt/treadle PARTIAL=$ROOT/opt/.treadle-partial
readonly WORK=$PARTIAL/work TREE=$PARTIAL/tree
readonly TONY=$ROOT/opt/tony/TonY-samples
readonly TIME_LIMIT=1800 OLDEST_TENSORFLOW=2.13 FIRST_UNTESTED_TENSORFLOW=2.23

declare -rA LINKS=(
  [$ROOT/usr/local/bin/treadle]=bin/treadle
  [$ROOT/usr/local/share/bash-completion/completions/treadle]=completion.bash
  [$TONY/tony-cli.jar]=treadle.jar
  [$TONY/tony-cli-0.4.0-uber.jar]=treadle.jar
  [$TONY/deps/tf.zip]=tf.zip
  [$TONY/jobs/TFJob/tony.xml]=sample/tony.xml
  [$TONY/jobs/TFJob/src]=sample/src
)
declare -A given=()
# What this run has made outside $PARTIAL, until the install is in use.
made=()

say() { echo "treadle: $*" >&2; }

fail() {
  say "$1"
  exit "${2:-1}"
}

# Without --foreground, Ctrl-C would not reach the command.
bounded() { timeout --foreground "$TIME_LIMIT" "$@"; }

# Settings

# Each pattern leaves a value nothing that a shell, XML, pip or a bucket's wildcards would act on.
accept() {
  local key=${1%%=*} value=${1#*=} pattern wanted
  local count='0|[1-9][0-9]{0,3}' place='((gs|s3)://|/)[A-Za-z0-9._+=@/-]+'
  case $key in
    worker_instances) pattern='[1-9][0-9]{0,3}' wanted='a whole number from 1 to 9999' ;;
    worker_gpus | ps_instances) pattern=$count wanted='a whole number below 10000' ;;
    worker_memory | ps_memory)
      pattern='[1-9][0-9]{0,3}[gG][bB]?|[1-9][0-9]{2,6}([mM][bB]?)?'
      wanted='a size such as 512m or 4g, of 100m at least'
      ;;
    tf_gpu) pattern='true|false' wanted='true or false' value=${value,,} ;;
    tf_version)
      pattern='[0-9]{1,2}\.[1-9]?[0-9](\.[0-9]{1,3}(rc[0-9])?)?|tf-nightly(-gpu)?'
      wanted='a version such as 2.19.1, or tf-nightly'
      ;;
    treadle_release | treadle_environment)
      pattern=$place
      wanted='a gs://, s3:// or absolute path of letters, digits and ._+=@/-'
      ;;
    treadle_python) pattern='/[A-Za-z0-9._+/-]+' wanted='the absolute path of a Python' ;;
    *)
      local usage="install.sh treadle_release=FOLDER [KEY=VALUE...], with the keys in docs/reference/install.md"
      fail "$(printf %q "$key") is not a setting; write $usage" 2
      ;;
  esac
  [[ $1 == *=* ]] || fail "$key needs a value: write $key=VALUE" 2
  [[ $value =~ ^($pattern)$ ]] || fail "$key must be $wanted, and it is $(printf %q "$value")" 2
  given[$key]=$value
}

read_settings() {
  local setting
  for setting; do accept "$setting"; done
  [[ ${given[treadle_release]:-} ]] || fail "say where the release is, with treadle_release=FOLDER" 2
  release=${given[treadle_release]%/} environment=${given[treadle_environment]:-}
  tf_version=${given[tf_version]:-} tf_gpu=${given[tf_gpu]:-false} servers=${given[ps_instances]:-0}

  if [[ $tf_version == [0-9]* ]] && ! printf '%s\n' "$OLDEST_TENSORFLOW" "$tf_version" | sort -CV; then
    fail "tf_version is $tf_version, but Treadle needs TensorFlow $OLDEST_TENSORFLOW or newer; \
leave it out for the newest tested one" 2
  fi
  [[ ! -d $environment ]] || fail "treadle_environment is a folder; pack it as a zip, tar or tar.gz" 2
  if [[ $environment && ${given[treadle_python]:-} ]]; then
    fail "treadle_environment has a Python of its own; leave out treadle_python" 2
  fi
  if [[ $tf_gpu == false && ${given[worker_gpus]:-0} != 0 ]]; then
    say "warning: worker_gpus counts only with tf_gpu=true, so the sample asks for no GPUs"
  fi
  if [[ $tf_gpu == true && ${given[worker_gpus]:-} == 0 ]]; then
    say "warning: tf_gpu is true but worker_gpus is 0, so the sample asks for no GPUs"
  fi
  if [[ $servers == 0 && ${given[ps_memory]:-} ]]; then
    say "warning: ps_memory counts only with ps_instances above 0, so the sample has no parameter servers"
  fi
}

check_machine() {
  local link tool
  case $(uname -m) in
    x86_64) architecture=amd64 ;;
    aarch64) architecture=arm64 ;;
    *) fail "Treadle runs on x86_64 and aarch64, and this machine is $(uname -m)" ;;
  esac
  for tool in flock sha256sum tar timeout zip ${environment:+unzip}; do
    command -v "$tool" >/dev/null || fail "installing needs $tool; add it to the machine first"
  done
  for link in "${!LINKS[@]}"; do
    if [[ -e $link || -L $link ]] && [[ $(readlink "$link") != "$CURRENT/${LINKS[$link]}" ]]; then
      fail "$link is in the way, and is not from this installer; move it, or drop the action that makes it"
    fi
  done
  [[ -L $CURRENT || ! -e $CURRENT ]] || fail "$CURRENT is in the way, and is not from this installer; move it"
}

# The release

fetch() {
  local copy=(cp)
  case $1 in
    s3://*) copy=(aws s3 cp --only-show-errors) ;;
    gs://*) if command -v gsutil >/dev/null; then copy=(gsutil -q cp); else copy=(gcloud storage cp); fi ;;
  esac
  bounded "${copy[@]}" "$1" "$2" || fail "cannot copy $1; check that it exists, and that this machine may read it"
}

fetch_checked() {
  local expected
  expected=$(awk -v name="$1" '$2 == name { print $1 }' "$WORK/SHA256SUMS")
  fetch "$release/$1" "$WORK/$1"
  [[ $(sha256sum <"$WORK/$1") == "$expected  -" ]] ||
    fail "$release/$1 does not match SHA256SUMS; upload the whole release again"
}

# Sets the name of the tarball, and that of the install: the same inputs give the same name.
identify() {
  local digest key
  fetch "$release/SHA256SUMS" "$WORK/SHA256SUMS"
  tarball=$(grep -Eom1 "treadle-[A-Za-z0-9.+]+-linux-$architecture\.tar\.gz$" "$WORK/SHA256SUMS") ||
    fail "the release in $release has no build for this machine's architecture, linux/$architecture; \
\`make dist\` builds both"
  [[ -z $environment ]] || fetch "$environment" "$WORK/environment"
  digest=$({
    for key in "${!given[@]}"; do echo "$key=${given[$key]}"; done | sort
    cat "$WORK/SHA256SUMS" ${environment:+"$WORK/environment"}
  } | sha256sum)
  install=${tarball%-linux-*}-${digest:0:12}
}

unpack_release() {
  fetch_checked "$tarball"
  fetch_checked treadle.jar
  tar -xzf "$WORK/$tarball" -C "$TREE" --strip-components=1 --no-same-owner
  mv "$WORK/treadle.jar" "$TREE"
  chmod 644 "$TREE/treadle.jar"
  "$TREE/bin/treadle" completion bash >"$TREE/completion.bash" ||
    fail "the command cannot run from $ROOT/opt; is that mounted noexec?"
}

# The environment, which is tf/ in tf.zip, as TonY's is

requirement() {
  local name=tensorflow extra='' versions=">=$OLDEST_TENSORFLOW,<$FIRST_UNTESTED_TENSORFLOW"
  case $tf_version in
    tf-nightly*) name=tf-nightly versions='' ;;
    *.*.*) versions="==$tf_version" ;;
    *.*) versions="==$tf_version.*" ;;
  esac
  if [[ $tf_gpu == true || $tf_version == tf-nightly-gpu ]]; then
    extra='[and-cuda]' # CUDA's libraries travel with the job, so the nodes need only the driver.
  elif [[ $architecture == amd64 ]]; then
    name+=-cpu
  fi
  echo "$name$extra$versions"
}

install_tensorflow() {
  local python=${given[treadle_python]:-} wanted
  local otherwise="name another with treadle_python, or give a ready-made treadle_environment"
  # The environment links to this Python, so it must be one that every node has. Dataproc's is Conda's.
  [[ $python || ! -x $ROOT/opt/conda/default/bin/python3 ]] || python=$ROOT/opt/conda/default/bin/python3
  python=${python:-/usr/bin/python3}
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 9))' ||
    fail "$python is not Python 3.9 or newer; $otherwise"
  "$python" -m venv "$WORK/tf" || fail "$python cannot make a virtual environment; $otherwise"
  wanted=$(requirement)
  say "installing $wanted"
  bounded "$WORK/tf/bin/python3" -m pip install --quiet --no-cache-dir --disable-pip-version-check \
    --only-binary=:all: "$wanted" ||
    fail "pip cannot install $wanted for $python; \
check tf_version, or with no internet give a ready-made treadle_environment"
}

unpack_environment() {
  local unpacked=$WORK/unpacked python
  mkdir "$unpacked"
  if [[ $(od -An -tx1 -N2 "$WORK/environment") == " 50 4b" ]]; then
    unzip -q "$WORK/environment" -d "$unpacked"
  else
    tar -xf "$WORK/environment" -C "$unpacked" --no-same-owner
  fi || fail "$environment is not a whole zip, tar or tar.gz; pack and upload it again"
  rm "$WORK/environment"
  for python in "$unpacked"/{,*/}bin/python{3,}; do
    [[ -e $python || -L $python ]] || continue
    mv "${python%/bin/*}" "$WORK/tf"
    [[ $python == *3 ]] || ln -s python "$WORK/tf/bin/python3"
    return
  done
  fail "$environment has no bin/python, at its top or in a folder there; \
pack it with conda-pack, venv-pack or \`zip -ry\`"
}

check_environment() {
  local found version cuda source=${environment:-the new environment}
  local report='import tensorflow as tf; print(tf.__version__, tf.test.is_built_with_cuda())'
  found=$(NO_GCE_CHECK=true bounded "$WORK/tf/bin/python3" -I -c "$report") ||
    fail "the Python of $source cannot import TensorFlow; \
it must be packed on linux/$architecture, and a venv needs its Python on every node"
  read -r version cuda <<<"${found##*$'\n'}"
  printf '%s\n' "$OLDEST_TENSORFLOW" "$version" | sort -CV ||
    fail "$source has TensorFlow $version, and Treadle needs $OLDEST_TENSORFLOW or newer"
  case $tf_version in
    '') ;;
    tf-nightly*) [[ $version == *dev* ]] ;;
    *) [[ ${version//-/}. == "$tf_version".* ]] ;;
  esac || fail "tf_version is $tf_version, but $source has TensorFlow $version; change one, or leave out tf_version" 2
  [[ $tf_gpu == false || $cuda == True ]] ||
    fail "tf_gpu is true, but the TensorFlow of $source is built without CUDA" 2
}

make_environment() {
  if [[ $environment ]]; then unpack_environment; else install_tensorflow; fi
  check_environment
  # The fastest compression, since a cluster's actions have a time limit.
  (cd "$WORK" && zip -qry -1 "$TREE/tf.zip" tf)
}

# The sample

property() { printf '  <property><name>%s</name><value>%s</value></property>\n' "$1" "$2"; }

lay_out_sample() {
  mkdir -p "$TREE/sample/src"
  cp "$TREE/examples/sample/train.py" "$TREE/sample/src"
  ln -s train.py "$TREE/sample/src/mnist_keras_distributed.py"
  {
    echo '<configuration>'
    property tony.application.name treadle-sample
    property tony.worker.instances "${given[worker_instances]:-2}"
    property tony.worker.memory "${given[worker_memory]:-4g}"
    [[ $tf_gpu == false ]] || property tony.worker.gpus "${given[worker_gpus]:-1}"
    if ((servers > 0)); then
      property tony.ps.instances "$servers"
      property tony.ps.memory "${given[ps_memory]:-2g}"
      property tony.chief.instances 1
    fi
    echo '</configuration>'
  } >"$TREE/sample/tony.xml"
}

# Putting it to use

make_folder() {
  [[ ! -d $1 ]] || return 0
  make_folder "$(dirname "$1")"
  mkdir "$1" || fail "cannot make $1; run this as root, or set TREADLE_INSTALL_ROOT"
  made+=("$1")
}

check_earlier_install() {
  local part
  for part in "${LINKS[@]}"; do
    [[ -e $ROOT/opt/$install/$part ]] ||
      fail "$ROOT/opt/$install has lost its $part; move that folder away, and run this again"
  done
}

activate() {
  local link
  for link in "${!LINKS[@]}"; do
    [[ ! -L $link ]] || continue
    make_folder "${link%/*}"
    ln -s "$CURRENT/${LINKS[$link]}" "$link"
    made+=("$link")
  done
  [[ -d $ROOT/opt/$install ]] || mv -T "$TREE" "$ROOT/opt/$install"
  if [[ $(readlink "$CURRENT") != "$install" ]]; then
    [[ ! -L $CURRENT ]] || say "the earlier install stays in $ROOT/opt/$(readlink "$CURRENT"), until you delete it"
    ln -s "$install" "$WORK/link"
    mv -T "$WORK/link" "$CURRENT"
  fi
  made=()
}

clean_up() {
  local i
  rm -rf "$PARTIAL"
  for ((i = ${#made[@]} - 1; i >= 0; i--)); do rm -d "${made[i]}" || true; done
}

main() {
  read_settings "$@"
  [[ -z $ROOT || $ROOT == /* ]] || fail "TREADLE_INSTALL_ROOT must be an absolute path" 2
  check_machine
  make_folder "$ROOT/opt"
  [[ -w $ROOT/opt ]] || fail "cannot write to $ROOT/opt; run this as root, or set TREADLE_INSTALL_ROOT"
  exec 9<"$ROOT/opt"
  flock --wait "$TIME_LIMIT" 9 || fail "another install is still running"
  trap clean_up EXIT
  # With these, a signal waits for the running step, which would otherwise write on after the clean-up.
  trap 'exit 1' HUP INT TERM
  rm -rf "$PARTIAL"
  mkdir -p "$WORK" "$TREE"

  identify
  if [[ -d $ROOT/opt/$install ]]; then
    check_earlier_install
    say "this release is already installed with these settings"
  else
    unpack_release
    make_environment
    lay_out_sample
  fi
  activate
  say "$("$CURRENT/bin/treadle" version) is in $CURRENT"
}

main "$@"
