PYTHON ?= python3
VENV ?= .venv
CUDA ?= 13
BIN = $(VENV)/bin

.PHONY: test-cupy gpu-check gpu-agreement gpu-demo gpu-suite gpu-speed
.PHONY: demo test lint docs gallery imagenet-model benchmark benchmark-attacks benchmark-defenses more-peers

demo: $(VENV)/has-base
	$(BIN)/python examples/01_quickstart.py

test: $(VENV)/has-test
	$(BIN)/python -m pytest

# The suite again, on a stand-in for CuPy that the installed CuPy describes. It needs Linux or Windows, but no GPU.
test-cupy: $(VENV)/has-test $(VENV)/has-cuda$(CUDA)
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --device stand-in -m "not long" -p no:cacheprovider

# Every stage runs, whatever the others do, and the limits add up to under 8 minutes. GPU_PYTHON names a Python that has
# CuPy, PyTorch for CUDA and the extra `test` already; then nothing is installed, and no network is needed.
ON_GPU = env PYTHONPATH="$(CURDIR)" $(or $(GPU_PYTHON),$(BIN)/python)
WITHIN = timeout --verbose --signal INT --kill-after 5  # on Ctrl-C, pytest still reports its failures
gpu-check: $(if $(GPU_PYTHON),,$(VENV)/has-test $(VENV)/has-peers $(VENV)/has-cuda$(CUDA))
	$(ON_GPU) -c "import minigrad; minigrad.resolve_device('cuda'); import cupy; cupy.show_config()"
	$(MAKE) --keep-going --jobs 3 --output-sync gpu-agreement gpu-demo gpu-suite; status=$$?; \
	$(MAKE) gpu-speed && exit $$status
gpu-agreement:
	$(WITHIN) 330 $(ON_GPU) -m pytest --device cuda -m device_only
gpu-demo:
	$(WITHIN) 330 $(ON_GPU) examples/01_quickstart.py
gpu-suite:
	$(WITHIN) 330 $(ON_GPU) -m pytest --device cuda -m "not long and not device_only" -p no:cacheprovider
gpu-speed:
	$(WITHIN) 110 $(ON_GPU) -m benchmarks CNN "32²" --device cuda --batch 100 --times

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

# Installs the project with the extras of those names, again whenever setup.cfg changes.
COMMA = ,
$(VENV)/has-%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter base,$*),,[$*])"
	@touch $(addprefix $(VENV)/has-,$(subst $(COMMA), ,$*))
