PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint benchmark benchmark-attacks benchmark-defenses more-peers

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
	$(MEASURE) benchmarks.digits
	$(MEASURE) benchmarks.scaling

benchmark-attacks: more-peers
	$(MEASURE) benchmarks.each_attack
	$(MEASURE) benchmarks.evaluation

benchmark-defenses: more-peers
	$(MEASURE) benchmarks.training_methods
	$(MEASURE) benchmarks.certificates

# These ask for versions of torchvision and NumPy that do not fit this environment, and run without them.
more-peers: $(VENV)/has-peers
	$(BIN)/python -m pip install --quiet appdirs statsmodels
	$(BIN)/python -m pip install --quiet --no-deps torchattacks adversarial-robustness-toolbox auto_LiRPA==0.3

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installs the project with the extra of that name, again whenever setup.cfg changes.
$(VENV)/has-%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter base,$*),,[$*])"
	@touch $@
