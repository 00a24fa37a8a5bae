# CMake does the building. These targets also install what they need, and say so.
#   PYTHON=path   use that interpreter as it is, instead of a virtual environment in build/
#   WERROR=ON     treat warnings as errors
VENV_PYTHON := build/venv/bin/python
PYTHON = $(VENV_PYTHON)
WERROR = OFF

CONFIGURE = cmake -S . -G Ninja --log-level=WARNING -DTENON_WERROR=$(WERROR)
RUN_PYTHON = PYTHONPATH=build/python ORT_DISABLE_TELEMETRY=1 $(PYTHON)
CTEST = ctest --test-dir build/sanitize --output-on-failure --no-tests=error
C_FILES = $(shell find bench cli examples include python runtime src tests -name '*.[ch]' -o -name '*.cpp')
LLVM_BIN = $(shell sed -n 's|^TENON_CLANG:[A-Z]*=\(.*\)/clang$$|\1|p' build/CMakeCache.txt)
requirements = $(if $(filter $(VENV_PYTHON),$(PYTHON)),$(patsubst %,build/venv/%.installed,$1))

.PHONY: all package c-tests lint-tools demo bench operators test test-long lint format clean
.NOTPARALLEL:

all:
	@scripts/install-packages build
	$(CONFIGURE) -B build -DTENON_TESTS=OFF
	ninja -C build tenon tenon_runtime

package: all
	@scripts/install-packages python
	$(CONFIGURE) -B build
	ninja -C build tenon_python

c-tests: all
	@scripts/install-packages test
	$(CONFIGURE) -B build/sanitize -DTENON_SANITIZE=ON -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1 \
	    -DTENON_LLVM_HELPER="$(CURDIR)/build/tenon-llvm"
	ninja -C build/sanitize c_tests

demo: package $(call requirements,demo)
	$(RUN_PYTHON) examples/demo.py

bench: package $(call requirements,bench openvino)
	$(RUN_PYTHON) -m bench

operators: package $(call requirements,test)
	$(RUN_PYTHON) tests/python/node_cases.py --page docs/operators.md

test: package c-tests $(call requirements,test)
	$(CTEST) --label-exclude long
	$(RUN_PYTHON) -m pytest tests/python -m 'not long'

test-long: test $(call requirements,bench)
	$(CTEST) --label-regex long
	$(RUN_PYTHON) -m pytest tests/python -m long

lint-tools: $(call requirements,test)
	@scripts/install-packages build python test lint
	$(CONFIGURE) -B build -DTENON_TESTS=ON

lint: lint-tools
	@$(LLVM_BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(LLVM_BIN)/run-clang-tidy -p build -quiet -clang-tidy-binary $(LLVM_BIN)/clang-tidy '\.c$$'
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy

format: lint-tools
	@$(LLVM_BIN)/clang-format -i $(C_FILES)
	$(PYTHON) -m ruff format

clean:
	rm -rf build

$(VENV_PYTHON):
	@scripts/install-packages python
	python3 -m venv build/venv

# OpenVINO would otherwise bring its telemetry package.
build/venv/openvino.installed: PIP_FLAGS = --no-deps
build/venv/%.installed: requirements/%.txt | $(VENV_PYTHON)
	$(VENV_PYTHON) -m pip install --disable-pip-version-check $(PIP_FLAGS) -r $<
	@touch $@
