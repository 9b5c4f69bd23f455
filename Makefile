# Every target sets up what it needs in .venv. To choose the interpreter: make demo PYTHON=python3.12
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-bounds test-install lint bench keys validation studies

demo: .venv/installed
	$(BIN)/fabricsim compare demo --policy dcqcn --policy timely --policy pfc --out out/demo

test: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m "not slow"

test-slow: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m slow

# Kernels check their indices only when they are compiled to.
test-bounds: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest --numprocesses 2 --dist worksteal tests/engine tests/workload/collectives

# From git, on another Python: make test-install FROM=git PYTHON=python3.13
FROM ?= wheel
test-install: .venv/installed-dev
	tests/install/run $(FROM) $(PYTHON)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.building

keys: .venv/installed
	$(BIN)/python -m docs.generate_keys

# To regenerate one part of validation/results: make validation PARTS=ns3
validation: .venv/installed
	$(BIN)/python -m validation $(PARTS)

# To regenerate one study of plots/README.md: make studies NAMES=tail_latency
studies: .venv/installed
	$(BIN)/python -m plots $(NAMES)

# pip is the last thing that venv writes, so a set-up that failed half-way is done again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "fabricsim needs Python 3.11 or later, and '$(PYTHON)' is older or missing." >&2; \
		echo "Install one, and name it: make $(MAKECMDGOALS) PYTHON=python3.11" >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --disable-pip-version-check -e .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --disable-pip-version-check -e '.[dev]'
	@touch $@ .venv/installed
