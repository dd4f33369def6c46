# Needs Python 3.11+, make and a C++ compiler. The rest is installed into .tools/ and .venv/.
PYTHON ?= python3
UV_VERSION := 0.14.0
UV := .tools/bin/uv
BIN := .venv/bin
PARTS ?= peers
MINUTES ?= 10

.PHONY: run test lint bench install install-dev

run: install
	$(BIN)/nearfar serve

test: install-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

.PHONY: test-browser

# Needs Chromium: on PATH, or named by CHROMIUM.
test-browser: install-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -m browser tests/test_inspector_browser.py $(ARGS)

lint: install-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(UV)
	$(if $(DATA),,$(error Name the data folder: make bench DATA=DIR (see benchmarks/README.md)))
	$(SYNC)
	UV_PROJECT_ENVIRONMENT="$(CURDIR)/.tools/peers" $(SYNC) --project benchmarks/peers --group peers
	$(BIN)/python -m benchmarks $(PARTS) --data "$(DATA)" $(ARGS)

.PHONY: dashboards check-image soak ab-test bench-replicas

dashboards: install-dev
	$(BIN)/python docker/grafana/build_dashboards.py docker/grafana/dashboards

check-image: install-dev
	$(BIN)/pytest tests/deployment/check_image.py

soak: install-dev
	$(BIN)/python -m benchmarks.soak --minutes $(MINUTES)

ab-test: install-dev
	$(BIN)/python -m benchmarks.feedback --data "$(DATA)" $(ARGS)

bench-replicas: install-dev
	$(BIN)/python -m benchmarks.replicas --data "$(DATA)" $(ARGS)

install: $(UV)
	$(SYNC) --no-dev

install-dev: $(UV)
	$(SYNC)

# hnswlib is compiled here. Where Python's headers are missing (Debian without python3-dev), uv fetches a Python.
HAS_HEADERS = $(shell $(PYTHON) -c 'import os, sysconfig; print(os.path.exists(sysconfig.get_path("include") + "/Python.h"))')
SYNC = $(UV) sync --locked --inexact $(if $(filter True,$(HAS_HEADERS)),--python $(PYTHON),--managed-python)

# Debian's Python comes with neither pip nor ensurepip, but pip runs straight from its wheel.
PIP_WHEEL := https://files.pythonhosted.org/packages/81/58/267b69da183283de67d6f1567dca30b7725f556a5a96451a096e426097e4/pip-26.3.1-py3-none-any.whl
PIP_SHA256 := 5a08f47025d7d2502ca1434017098ba9ad26ab253cbfde8065aa4accc0d22afb
PIP = $(if $(shell $(PYTHON) -m pip --version 2>/dev/null),-m pip,.tools/pip.whl/pip)

$(UV):
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=/path/to/python3.11")'
	$(if $(filter -m,$(PIP)),,$(MAKE) .tools/pip.whl)
	PIP_ROOT_USER_ACTION=ignore PIP_REQUIRE_VIRTUALENV=0 $(PYTHON) $(PIP) install --quiet --upgrade --target .tools uv==$(UV_VERSION)

.tools/pip.whl:
	mkdir -p .tools
	$(PYTHON) -c "$$FETCH_PIP"

define FETCH_PIP
import hashlib, pathlib, sys, urllib.request
wheel = urllib.request.urlopen("$(PIP_WHEEL)", timeout=60).read()
if hashlib.sha256(wheel).hexdigest() != "$(PIP_SHA256)":
    sys.exit("The download of pip is damaged: try again")
pathlib.Path(".tools/pip.whl").write_bytes(wheel)
endef
export FETCH_PIP
