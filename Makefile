# `make test STACK=tf1` uses TF 1.15. Each stack gets a virtual environment of its own.
STACK ?= $(if $(filter 3.7,$(VERSION)),tf1,$(if $(filter 3.8,$(VERSION)),tf2.3,tf2))
VERSION := $(shell $(or $(PYTHON),python3) -c 'import sys; print("%d.%d" % sys.version_info[:2])')
PYTHON_tf1 = 3.7
PYTHON_tf2.3 = 3.8
PYTHON_tf2.13 = 3.8
PYTHON_tf2 = 3.11
PYTHON ?= $(shell scripts/find-python $(PYTHON_$(STACK)))

# The stacks that run only the smoke tests need no more than `test`.
EXTRAS = $(or $(EXTRAS_$(STACK)),test)
EXTRAS_tf1 = test,ray,onnx,test-onnx
EXTRAS_tf2 = test,ray,onnx,test-onnx,lint

VENV = .venv-$(STACK)
# The pins are for one Python each. Any other gets the newest versions that fit it.
PINS = $$($(VENV)/bin/python -V | grep -qF ' $(PYTHON_$(STACK)).' && echo -c constraints/$(STACK).txt)
INSTALL = $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check $(PINS)
PYTEST = $(VENV)/bin/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal
SOURCES = setup.py constraints/$(STACK).txt

.PHONY: demo install test older-test long-test lint reference images

demo: $(VENV)/.installed
	$(VENV)/bin/deepmimic run backflip --video backflip.mp4

install: $(VENV)/.installed-test

test: $(VENV)/.installed-test
	$(PYTEST) -m "not long" $(ARGS)

older-test:
	$(MAKE) test STACK=tf2.3 ARGS="-m 'smoke and not long'"
	$(MAKE) test STACK=tf2.13 ARGS="-m 'smoke and not long'"

long-test: $(VENV)/.installed-test
	$(PYTEST) -m long $(ARGS)

lint: $(VENV)/.installed-test
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

reference: $(VENV)/.installed-test
	$(VENV)/bin/python scripts/write-reference

images:
	scripts/check-images

$(VENV)/bin/python:
	@test -n "$(PYTHON)" && "$(PYTHON)" scripts/warn-of-compiling
	"$(PYTHON)" -m venv $(VENV)
	$@ -m pip install --quiet --upgrade pip

$(VENV)/.installed: $(SOURCES) | $(VENV)/bin/python
	$(INSTALL) -e '.[pybullet]'
	touch $@

$(VENV)/.installed-test: $(SOURCES) | $(VENV)/bin/python
	$(INSTALL) -e '.[pybullet,$(EXTRAS)]'
	touch $@
