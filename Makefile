# Each target makes the virtual environment that it needs, from Python 3.11 or later.
# ARGS goes to the command: make train ARGS="--model cnn".

VENV ?= .venv
BIN := $(VENV)/bin
IS_RECENT := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for p in python3 python python3.14 python3.13 python3.12 python3.11; do \
	$$p $(IS_RECENT) 2>/dev/null && echo $$p && break; done)

.PHONY: train test long fuzz stale ulp accuracy op-samples lint docs benchmark clean

train: $(VENV)/has-plot
	$(BIN)/pullback train $(ARGS)

# Each core has a test process, so more threads of BLAS would only spin against each other.
test: $(VENV)/has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 8 $(ARGS)

# The long sweeps, of which the tests run a slice.
long: $(VENV)/has-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 8 -m long $(ARGS)

fuzz: $(VENV)/has-test
	PYTHONPATH=tests $(BIN)/python -m fuzz.fuzzer $(or $(ARGS),0 100000)

stale: $(VENV)/has-test
	PYTHONPATH=tests $(BIN)/python -m fuzz.changing_state $(or $(ARGS),0 20000)

ulp: $(VENV)/has-test
	PYTHONPATH=tests $(BIN)/python -m support.ulp_sweep $(or $(ARGS),5000000)

accuracy: $(VENV)/has-test
	PYTHONPATH=tests $(BIN)/python -m support.accuracy_sweep $(ARGS)

op-samples: $(VENV)/has-test $(VENV)/has-peers
	PYTHONPATH=tests $(BIN)/python -m torch_dialect.op_samples $(ARGS)

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/pyright --pythonpath $(BIN)/python

docs: $(VENV)/has-dev
	$(BIN)/mkdocs build --strict

benchmark: $(VENV)/has-plot $(VENV)/has-peers
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf $(VENV) dist site

$(BIN)/pip:
	@$(or $(PYTHON),false) $(IS_RECENT) || \
		{ echo "Pullback needs Python 3.11 or later: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv $(VENV)

# has-X records that the extra X is installed.
$(VENV)/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	@touch $@
