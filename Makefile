# Every target installs what it needs. Python 3.11 or later, pip and make are enough to start.
PYTHON ?= python3
# evalr, artifactr and reflexr need Python 3.12 or later.
NEWER_PYTHON ?= $(shell scripts/newer-python)
VENV ?= .venv
RESOLUTION ?= highest
SINK ?= memory
# The last release, which the benchmarks compare with.
RELEASE := a2fd9a0

UV := .venv-uv/bin/uv
PACKAGES := core $(wildcard plugins/*)
MANIFESTS := pyproject.toml $(addsuffix /pyproject.toml,$(PACKAGES))
DISTRIBUTIONS = $(shell sed -n 's/^name = "\(.*\)"/\1/p' $(addsuffix /pyproject.toml,$(PACKAGES)))
EDITABLE := $(addprefix -e ./,$(PACKAGES))
PYTEST := -m pytest -n 4 --dist worksteal

# The tests start many processes, and each would compile everything again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo demo-chat test test-oldest test-services test-neighbours test-installs lint bench clean

demo: $(VENV)/ready
	$(VENV)/bin/python examples/demo.py $(SINK)
	$(VENV)/bin/python examples/demo_report.py

demo-chat: $(VENV)/ready
	$(VENV)/bin/python examples/demo_chat.py $(SINK)

test: $(VENV)/ready
	$(VENV)/bin/python $(PYTEST)

test-oldest:
	$(MAKE) test VENV=.venv-oldest RESOLUTION=lowest-direct

test-services: $(VENV)/ready .venv-phoenix/ready .venv-mlflow/ready
	scripts/install-services
	TESTED_PHOENIX=$(CURDIR)/.venv-phoenix/bin/phoenix \
	TESTED_MLFLOW=$(CURDIR)/.venv-mlflow/bin/mlflow \
		scripts/loopback-only $(VENV)/bin/python -m pytest -m service

test-neighbours: .venv-neighbours/ready
	.venv-neighbours/bin/python -m pytest -p no:deepeval -m neighbours tests/neighbours

test-installs: $(UV)
	UV=$(CURDIR)/$(UV) PYTHON=$(PYTHON) scripts/check-installs

lint: $(VENV)/ready
	$(UV) pip install -q --python $(VENV) --group lint
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

# All sides run on the same Python, installed and compiled as users would have them.
bench: .venv-peer/ready .venv-release/ready
	$(UV) venv -q --allow-existing --python '$(NEWER_PYTHON)' .venv-bench
	$(UV) pip install -q --python .venv-bench --no-sources --compile-bytecode \
		$(addprefix --reinstall-package ,$(DISTRIBUTIONS)) $(addprefix ./,$(PACKAGES))
	scripts/install-services
	.venv-bench/bin/python -m benchmarks --release-python .venv-release/bin/python \
		--peer-python .venv-peer/bin/python $(BENCH)

clean:
	rm -rf .venv* dist

$(UV):
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install -q --disable-pip-version-check uv

$(VENV)/ready: $(MANIFESTS) | $(UV)
	$(UV) venv -q --clear --python $(PYTHON) $(@D)
	$(UV) pip install -q --python $(@D) --resolution $(RESOLUTION) $(EDITABLE) --group test
	touch $@

.venv-neighbours/ready: $(MANIFESTS) | $(UV)
	$(UV) venv -q --clear --python '$(NEWER_PYTHON)' $(@D)
	$(UV) pip install -q --python $(@D) $(EDITABLE) evalr 'artifactr-ai[sqlite]' reflexr \
		inspect-ai autoevals deepeval hypothesis pytest pytest-asyncio pytest-timeout
	touch $@

# Phoenix does not start with a newer OpenTelemetry SDK or an older instrumentation package.
.venv-phoenix/ready: | $(UV)
	$(UV) venv -q --clear --python $(PYTHON) $(@D)
	$(UV) pip install -q --python $(@D) --compile-bytecode 'arize-phoenix==20.26.1' \
		'opentelemetry-sdk<1.46' 'opentelemetry-instrumentation>=0.60b0'
	touch $@

.venv-mlflow/ready: | $(UV)
	$(UV) venv -q --clear --python $(PYTHON) $(@D)
	$(UV) pip install -q --python $(@D) --compile-bytecode 'mlflow[auth]==3.18.2'
	touch $@

.venv-release/ready: | $(UV)
	$(UV) venv -q --clear --python '$(NEWER_PYTHON)' $(@D)
	git archive --prefix=source/ $(RELEASE) core plugins | tar -x -C $(@D)
	$(UV) pip install -q --python $(@D) --no-sources --compile-bytecode \
		$(@D)/source/core $(@D)/source/plugins/*
	touch $@

.venv-peer/ready: | $(UV)
	$(UV) venv -q --clear --python '$(NEWER_PYTHON)' $(@D)
	$(UV) pip install -q --python $(@D) --compile-bytecode 'artifactr-ai[langfuse,sqlite]==0.2.1' evalr==0.1.0
	touch $@
