PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint docs gallery imagenet-model benchmark benchmark-attacks benchmark-defenses more-peers

demo: $(VENV)/has-base
	$(BIN)/python examples/01_quickstart.py

test: $(VENV)/has-test
	$(BIN)/python -m pytest

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/has-docs
	$(BIN)/mkdocs build --strict

# The tests never download. Those of the ImageNet model run once this has put it into the cache.
imagenet-model: $(VENV)/has-hub
	$(BIN)/python -c "from minigrad import hub; hub.imagenet_resnet18(); hub.imagenet_classes()"

# The two variables would hold NumPy to kernels for an older processor.
FULL_SPEED = env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python
MEASURE = $(FULL_SPEED) -m

# Runs the lessons at full size, and writes their pictures and times into the gallery. LESSONS="07 20" picks some.
gallery: $(VENV)/has-lessons
	$(FULL_SPEED) examples/gallery/refresh.py $(LESSONS)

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
