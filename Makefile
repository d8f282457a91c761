PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt
BENCH := $(BIN)/berthctl bench --runs 5 --seed 101
VERSUS := $(BENCH) --only berth --only lifted

# The sandbox starts dozens of processes, and each would compile every library anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test slow e2e browser lint differential simulate chaos outages soak bench commands generate lock

setup: .venv/.runtime

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[sandbox]'
	@touch $@

.venv/.dev: .venv/.runtime
	$(INSTALL) --group dev --editable examples/berth-example-plugins
	@touch $@

demo: .venv/.runtime
	@$(BIN)/berthctl demo

test: .venv/.dev
	$(BIN)/pytest

slow: .venv/.dev
	$(BIN)/pytest -m slow

e2e: .venv/.dev
	$(BIN)/python -m tests.e2e.run

# Needs chromium or google-chrome on PATH, or its path in CHROMIUM.
browser: .venv/.dev
	$(INSTALL) --group browser
	$(BIN)/pytest tests/browser

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy examples/berth-example-plugins
	$(BIN)/lint-imports
	"$$($(BIN)/python -m berthctl.sandbox.programs buf)" lint protos

differential: .venv/.dev
	$(BIN)/python -m tests.differential.run 10000

chaos: .venv/.dev
	$(BIN)/python -m tests.chaos.run

outages: .venv/.dev
	$(BIN)/python -m tests.chaos.outages

soak: .venv/.dev
	$(BIN)/python -m tests.chaos.soak

simulate: .venv/.dev
	$(BIN)/python -m tests.simulation.run --count 100000

bench: .venv/.runtime
	$(VERSUS)
	$(BENCH) --only berth --only distant --only crowded
	$(VERSUS) --nodes 5000
	$(VERSUS) --nodes 5000 --pods 2000 --workload spread
	$(VERSUS) --nodes 5000 --pods 2000 --workload anti-affinity
	$(VERSUS) --nodes 5000 --pods 2000 --workload distinct
	$(BENCH) --nodes 5000 --pods 50000 --cold-start
	$(BENCH) --targets 100

commands: .venv/.dev
	$(BIN)/python -m tests.speed.commands

# The message classes come from protos/, and the charts' CRDs from berth/api/kinds.py.
generate: .venv/.dev
	$(BIN)/python -m grpc_tools.protoc -Iprotos --python_out=. --pyi_out=. berth/link/v1/link.proto
	$(BIN)/python -m berth.api.crds charts
	cp charts/berth-proxy/templates/_daemon.tpl charts/berth-candidate/templates/

lock: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--upgrade --extra sandbox --group dev --group browser pyproject.toml --output-file constraints.txt
