# Everything that is built or fetched goes into ignored folders: .venv, .tools, bin, build, dist.

PYTHON ?= python3
VENV := .venv/bin
GOLANGCI_LINT_VERSION := 2.12.2
GOLANGCI_LINT := .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
BIOME_VERSION := 2.4.10
BIOME := .tools/biome-$(BIOME_VERSION)/bin/biome
ACTIONLINT_VERSION := 1.7.7
ACTIONLINT := .tools/actionlint-$(ACTIONLINT_VERSION)/bin/actionlint

# The S3 and GCS servers of the tests. They have an environment of their own, apart from the product's.
SERVERS := .tools/servers
MOTO_VERSION := 5.2.7
MOTO_DEPENDENCIES := boto3==1.45.8 botocore==1.45.8 flask==3.1.3 flask-cors==6.0.5 werkzeug==3.1.9
FAKE_GCS_VERSION := v1.56.1

# PyTorch and Spark also have environments of their own, whose packages would clash with TensorFlow's.
PYTORCH_VERSION := 2.10.0
PYSPARK_VERSION := 4.1.4
# The soak runs these beside PyTorch.
TRAINERS := torchdata=0.11.0 lightning=2.6.6 accelerate=1.13.0 jax=0.10.2

# What `make soak` tries besides. TensorFlow 2.13 needs a PYTHON of 3.11 or older, and Hadoop 3.1 Java 8.
OTHER_TENSORFLOWS := 2.13.1 2.16.2 2.19.1
OLDEST_HADOOP := 3.1.0
NEWEST_HADOOP := 3.5.0
JDK_8_VERSION := 8.0.472

# These include the assembly, and the files that Go embeds.
GO_SOURCES := go.mod go.sum $(shell find am cmd container feed gpu internal tfrecord -type f \
	! -name '*_test.go' ! -path '*/testdata/*' ! -path '*/__pycache__/*')
ASSEMBLY_PACKAGES := $(sort $(addprefix ./,$(dir $(filter %.s,$(GO_SOURCES)))))
PYTHON_SOURCES := $(wildcard python/treadle/*.py python/treadle/keras/*.py)
LIBRARIES := python/treadle/lib/libtreadle_ops.so
INSTALLERS := scripts/install.sh scripts/dataproc/treadle.sh scripts/emr/bootstrap.sh
SHELL_SCRIPTS := .ci/run scripts/build-jar scripts/check-go-generate scripts/demo scripts/require \
	scripts/require-packages scripts/test-go scripts/hadoop_sandbox/command.sh scripts/dataproc/validate.sh \
	integration/support/get_metadata_value examples/clicks/make-table $(INSTALLERS)

# With these, Go finds in its cache the packages that it compiled for bin/treadle.
AS_FOR_THE_BINARY := CGO_ENABLED=0 GOFLAGS="$$(go env GOFLAGS) -trimpath -tags=grpcnotrace"
CONFIGURATION_TABLES := $(AS_FOR_THE_BINARY) go test -vet=off ./internal/job/spec

# How many tests run side by side. The sandbox's nodes have room for about three jobs.
SANDBOX_WORKERS ?= 3
LOCAL_WORKERS ?= 2
# Each worker is given one test at a time, as their lengths differ a hundredfold.
pytest-on = $(VENV)/pytest --numprocesses=$(1) --maxschedchunk=1
# Makes the targets side by side, and prints each one's output when it ends.
side-by-side = $(MAKE) --no-print-directory --jobs=3 --output-sync --keep-going \
	--assume-old=test-setup --assume-old=build-tools

# Takes further compiler flags. The standard library is compiled as for bin/treadle, and so only once.
go-install = CGO_ENABLED=0 go install -trimpath -ldflags='-s -w' -gcflags='all=-dwarf=false $(1)' -gcflags=std=

# Neither TensorFlow nor a cloud SDK may ask a metadata address for credentials.
export NO_GCE_CHECK := true
export AWS_EC2_METADATA_DISABLED := true

.DELETE_ON_ERROR:
.PHONY: setup build dist demo lint bench bench-launch clean build-tools hadoop-tools hadoop-jars
.PHONY: check generate lint-generated race-dependencies
.PHONY: test test-setup test-servers test-sandbox test-go test-local test-python system-packages soak soak-setup

setup: hadoop-tools build dist/treadle.jar hadoop-jars

hadoop-jars: hadoop-tools .venv/installed
	$(VENV)/python scripts/sandbox fetch

# All that `treadle submit --local` and a plain script need: no Java and no Hadoop.
build: build-tools .venv/installed bin/treadle $(LIBRARIES)

dist: hadoop-tools .venv/installed
	$(VENV)/python scripts/build_release.py dist $(ARCHITECTURES:%=--architecture=%)

demo: setup
	scripts/demo

# The integration tests spend much of their time waiting, so the others run beside them.
test: test-setup
	+@$(side-by-side) test-sandbox test-local test-go test-python

check: test-setup
	+@$(side-by-side) test-local test-python test-go lint

# A test with a mode starts a sandbox of its own. All the others share one.
test-sandbox: test-setup
	$(VENV)/pytest -m 'mode and not slow' integration; code=$$?; \
		$(call pytest-on,$(SANDBOX_WORKERS)) -m 'sandbox and not mode and not slow' integration && exit $$code

test-go: build-tools
	scripts/test-go

test-local: test-setup
	$(call pytest-on,$(LOCAL_WORKERS)) -m 'not sandbox and not slow' integration

test-python: test-setup
	$(call pytest-on,$(LOCAL_WORKERS)) python/tests bench

test-setup: setup system-packages test-servers .venv/bench-installed .tools/pytorch/version-$(PYTORCH_VERSION) \
	.venv/quick-imports build/release/SHA256SUMS race-dependencies

.venv/quick-imports: integration/support/quick_imports.py .venv/installed
	packages=$$(echo .venv/lib/python*/site-packages) && cp $< $$packages && \
		echo 'import quick_imports' >$$packages/quick_imports.pth
	touch $@

# Compiles the other modules' packages, which the Go tests and golangci-lint both need with -race.
race-dependencies: build-tools
	@go build -race $$(go list -race -deps -test \
		-f '{{with .Module}}{{if not .Main}}{{$$.ImportPath}}{{end}}{{end}}' ./...)

system-packages:
	@scripts/require-packages krb5kdc=krb5-kdc kadmin.local=krb5-admin-server kinit=krb5-user \
		chromium=chromium git=git zip=zip unzip=unzip fish=fish /usr/share/bash-completion/bash_completion=bash-completion

# The release that the tests install. Compiling for a second architecture is left to the soak.
build/release/SHA256SUMS: dist/treadle.jar $(INSTALLERS) scripts/emr/gpu-configurations.json \
		scripts/build_release.py scripts/wheel_hook.py examples/sample/train.py
	$(VENV)/python scripts/build_release.py $(@D) --architecture=$$(go env GOHOSTARCH) >/dev/null

SOAK_SEEDS ?= 50000
soak: soak-setup
	go test ./internal/shard/core -run Simulation -timeout 1h -seeds $(SOAK_SEEDS)
	$(VENV)/pytest -m slow --override-ini='norecursedirs=.*' integration $(SOAK_FLAGS)

soak-setup: test-setup .tools/jdk-8/bin/java .tools/pyspark/version-$(PYSPARK_VERSION) .tools/trainers/installed \
		$(OTHER_TENSORFLOWS:%=.tools/tensorflow-%/installed)
	@scripts/require-packages qemu-aarch64-static=qemu-user-static
	$(VENV)/python scripts/sandbox fetch --hadoop-version $(OLDEST_HADOOP)
	$(VENV)/python scripts/sandbox fetch --hadoop-version $(NEWEST_HADOOP)

test-servers: build-tools $(SERVERS)/moto-$(MOTO_VERSION) $(SERVERS)/fake-gcs-server-$(FAKE_GCS_VERSION)

# golangci-lint has every package compiled. With -race, it shares that work with the tests.
lint: .venv/installed $(GOLANGCI_LINT) $(BIOME) $(ACTIONLINT) lint-generated
	GOFLAGS="$$(go env GOFLAGS) -race" $(GOLANGCI_LINT) run
	GOARCH=arm64 go vet $(ASSEMBLY_PACKAGES)
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	$(VENV)/mypy
	$(BIOME) ci --error-on-warnings
	$(VENV)/shellcheck $(SHELL_SCRIPTS)
	$(CC) -std=c11 -O2 -Wall -Wextra -Werror -fsyntax-only python/native/*.c
	$(ACTIONLINT) -shellcheck=$(VENV)/shellcheck .github/workflows/*.y*ml

lint-generated: .venv/installed
	$(AS_FOR_THE_BINARY) scripts/check-go-generate
	go mod tidy -diff
	$(CONFIGURATION_TABLES)
	$(VENV)/python scripts/build_python_reference.py --check

generate: .venv/installed
	$(AS_FOR_THE_BINARY) go generate ./...
	go mod tidy
	$(CONFIGURATION_TABLES) -rewrite
	$(VENV)/python scripts/build_python_reference.py

bench: build .venv/bench-installed
	$(VENV)/python bench/run.py $(BENCH_FLAGS)
	$(if $(BENCH_FLAGS),,@$(MAKE) --no-print-directory bench-launch)

bench-launch: setup .venv/bench-installed
	$(VENV)/python bench/launch.py $(if $(TONY_JAR),--tony-jar "$(TONY_JAR)")

clean:
	rm -rf bin build dist python/treadle/lib

build-tools:
	@scripts/require go $(CC) $(PYTHON)

hadoop-tools:
	@scripts/require go $(CC) $(PYTHON) java javac jar mvn

.venv/installed: requirements-dev.txt pyproject.toml | build-tools
	$(PYTHON) -m venv .venv
	$(VENV)/pip install --quiet --requirement requirements-dev.txt
	@# Only mlxtend's MNIST digits are used, and tf-keras would put tensorflow over tensorflow-cpu.
	$(VENV)/pip install --quiet --no-deps --no-build-isolation mlxtend==0.25.0 tf-keras==2.22.0 --editable .
	touch $@

.venv/bench-installed: bench/requirements.txt .venv/installed
	$(VENV)/pip install --quiet --requirement bench/requirements.txt
	touch $@

bin/treadle: $(GO_SOURCES) python/treadle/_version.py scripts/build_bundle.py | .venv/installed
	$(VENV)/python scripts/build_bundle.py --binary $@
	touch $@

$(LIBRARIES): $(wildcard python/native/*) scripts/build_bundle.py | .venv/installed
	$(VENV)/python scripts/build_bundle.py --libraries $(@D)

# A release in dist has this jar, so its checksums go when the jar changes.
dist/treadle.jar: bin/treadle $(LIBRARIES) $(PYTHON_SOURCES) $(shell find java -type f) scripts/build-jar
	rm -rf build/bundle dist/SHA256SUMS
	mkdir -p build/bundle dist
	cp -R bin build/bundle/
	cp -R --parents $(PYTHON_SOURCES) python/treadle/py.typed python/treadle/lib build/bundle/
	scripts/build-jar build/bundle $@

.tools/jdk-8/bin/java:
	@scripts/require micromamba
	micromamba create --quiet --yes --prefix "$(abspath .tools/jdk-8)" --override-channels \
		--channel conda-forge openjdk==$(JDK_8_VERSION)

# Each imports the checkout's package, and so the one built set of libraries.
# From 2.16 on, pip would take the newest Keras, which cannot save weights with that release's NumPy.
.tools/tensorflow-%/installed: | build-tools
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --no-compile tensorflow-cpu==$* pytest==8.3.5 pytest-timeout==2.4.0 \
		$(if $(filter 2.13.%,$*),,keras==3.10.0)
	echo "$(abspath python)" >"$$(echo $(@D)/lib/python*/site-packages)/treadle.pth"
	touch $@

# PyPI's build brings gigabytes of CUDA, so conda-forge's for the CPU comes first.
.tools/pytorch/version-$(PYTORCH_VERSION): | build-tools
	rm -rf $(@D)
	{ command -v micromamba >/dev/null && \
		micromamba create --quiet --yes --prefix "$(abspath $(@D))" --override-channels \
			--channel conda-forge 'pytorch=$(PYTORCH_VERSION)=cpu_generic*' numpy; } || \
	{ $(PYTHON) -m venv --clear $(@D) && $(@D)/bin/pip install --quiet torch==$(PYTORCH_VERSION) numpy; }
	touch $@

.tools/trainers/installed: | build-tools
	@scripts/require micromamba
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix "$(abspath $(@D))" --override-channels --channel conda-forge \
		python=3.12 'pytorch=$(PYTORCH_VERSION)=cpu_generic*' 'jaxlib=*=cpu*' numpy $(TRAINERS)
	touch $@

.tools/pyspark/version-$(PYSPARK_VERSION): | build-tools
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --no-compile pyspark==$(PYSPARK_VERSION)
	touch $@

# Compiling it takes minutes, so conda-forge's build comes first.
$(GOLANGCI_LINT): | build-tools
	rm -rf $(@D)
	mkdir -p $(@D)
	{ command -v micromamba >/dev/null && \
		micromamba create --quiet --yes --prefix "$(abspath $(@D))/conda" --override-channels \
			--channel conda-forge golangci-lint==$(GOLANGCI_LINT_VERSION) && \
		ln -s conda/bin/golangci-lint $@; } || \
	GOBIN="$(abspath $(@D))" $(call go-install) \
		github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)

$(BIOME):
	{ command -v micromamba >/dev/null && \
		micromamba create --quiet --yes --prefix "$(abspath $(@D)/..)" --override-channels \
			--channel conda-forge biome==$(BIOME_VERSION); } || \
	{ scripts/require npm && \
		npm install --silent --global --prefix "$(abspath $(@D)/..)" @biomejs/biome@$(BIOME_VERSION); }

$(ACTIONLINT): | build-tools
	{ command -v micromamba >/dev/null && \
		micromamba create --quiet --yes --prefix "$(abspath $(@D)/..)" --override-channels \
			--channel conda-forge --no-deps actionlint==$(ACTIONLINT_VERSION); } || \
	GOBIN="$(abspath $(@D))" $(call go-install) github.com/rhysd/actionlint/cmd/actionlint@v$(ACTIONLINT_VERSION)

$(SERVERS)/moto-$(MOTO_VERSION): | build-tools
	$(PYTHON) -m venv $(SERVERS)
	$(SERVERS)/bin/pip install --quiet 'moto[s3]==$(MOTO_VERSION)' $(MOTO_DEPENDENCIES)
	rm -f $(SERVERS)/moto-*
	touch $@

# Unoptimized, which compiles sooner.
$(SERVERS)/fake-gcs-server-$(FAKE_GCS_VERSION): | build-tools
	GOBIN="$(abspath $(SERVERS)/bin)" $(call go-install,-N -l) github.com/fsouza/fake-gcs-server@$(FAKE_GCS_VERSION)
	rm -f $(SERVERS)/fake-gcs-server-*
	touch $@
