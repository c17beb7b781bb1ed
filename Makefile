PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint benchmark benchmark-attacks

demo: $(VENV)/has-base
	$(BIN)/python examples/01_quickstart.py

test: $(VENV)/has-test
	$(BIN)/python -m pytest

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The two variables would hold NumPy to kernels for an older processor.
MEASURE = env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m

benchmark: $(VENV)/has-peers
	$(MEASURE) benchmarks

# torchattacks asks for a torchvision that does not import beside this PyTorch, and needs none.
benchmark-attacks: $(VENV)/has-peers
	$(BIN)/python -m pip install --quiet --no-deps torchattacks adversarial-robustness-toolbox
	$(MEASURE) benchmarks.each_attack
	$(MEASURE) benchmarks.evaluation

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installs the project with the extra of that name, again whenever setup.cfg changes.
$(VENV)/has-%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter base,$*),,[$*])"
	@touch $@
