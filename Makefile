# Every target sets up ./.venv first.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin
JAX ?= jax
TESTS ?=
ARGS ?=

.PHONY: benchmark demo test lint test-wheel test-oracles test-gpu-lowering test-gpu-compile

demo: $(VENV)/.installed
	$(BIN)/python train.py --config configs/demo.py --workdir runs/demo --data runs/demo-data
	$(BIN)/python eval.py --weights runs/demo --dataset generated --data runs/demo-data
	$(BIN)/uvos segment runs/demo-data/generated/val/frames/clip100 --weights runs/demo \
		--mode overlay --fps 6 -o runs/demo/overlay.mp4 --overwrite

test: $(VENV)/.dev
	$(BIN)/pytest -n 2 --dist loadfile $(TESTS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The wheel's own files segment a picture and find a config, away from the checkout.
test-wheel: $(VENV)/.installed
	rm -rf build/wheel
	$(BIN)/pip install --quiet --no-deps --target build/wheel .
	cd build/wheel && $(abspath $(BIN))/python -m uvos_jax segment ../../docs/example.jpg -o masks
	cd build/wheel && $(abspath $(BIN))/python -m uvos_jax prepare --config demo --config.steps=1

# Every config's default GPU programs, at full size, as far as JAX takes them.
test-gpu-lowering: $(VENV)/.dev
	$(BIN)/pytest -n 2 tests/gpu/test_lowering.py

# The same through XLA's CUDA compiler, on Linux. It needs no GPU, but downloads several GB.
test-gpu-compile:
	$(MAKE) .venv-cuda/.dev VENV=.venv-cuda JAX='jax[cuda12]'
	JAX_PLATFORMS=cpu .venv-cuda/bin/pytest tests/gpu/test_compiling.py $(TESTS)

# Compares with PyTorch, timm, transformers and others: downloads of several GB.
test-oracles: $(VENV)/.oracles
	$(BIN)/pytest tests/oracles $(TESTS)

# Times us against those tools and others: see docs/speed.md.
benchmark: $(VENV)/.oracles
	$(BIN)/python -m benchmarks.speed $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e . "$(JAX)"
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e ".[dev]" "$(JAX)"
	touch $@ $(VENV)/.installed

# The last three would bring an older NumPy, a second OpenCV and a telemetry package.
$(VENV)/.oracles: $(VENV)/.dev
	$(BIN)/pip install --quiet -e ".[oracles]"
	$(BIN)/pip install --quiet --no-deps pysodmetrics vos-benchmark openvino
	touch $@
