# Every target installs what it needs: Debian packages through deploy/setup.sh, the rest into .venv.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
LIBRARY := client/shmprof/toolchain/native/libshmprof.o
C_SOURCES := $(wildcard client/c/*.[ch] client/c/*/*.[ch] daemon/c/*.[ch] protocol/include/*.h)
C_FILES := $(C_SOURCES) $(wildcard tests/*/*.[ch] tests/programs/*.[ch]pp deploy/demo/*.c)
PYTEST := "$(BIN)/python" -m pytest
# One more than two cores, because tests often wait for a daemon's next sweep.
WORKERS ?= 3

export PATH := $(BIN):$(PATH)
# Without cached bytecode every command starts more slowly than an installed copy would.
unexport PYTHONDONTWRITEBYTECODE

.NOTPARALLEL:
.PHONY: demo test test-wide lint format bench chaos soak fuzz clean

demo: packages-demo $(LIBRARY)
	python deploy/demo/demo.py

test: packages-test $(LIBRARY)
	$(PYTEST) -n $(WORKERS) --dist worksteal -m "not wide"

test-wide: packages-wide $(LIBRARY)
	$(PYTEST) -n $(WORKERS) --dist loadgroup -m wide

lint: packages-demo $(LIBRARY)
	ruff check
	ruff format --check
	mypy
	lint-imports
	clang-format --dry-run --Werror $(C_FILES)

format: $(LIBRARY)
	ruff check --fix-only
	ruff format
	clang-format -i $(C_FILES)

bench: packages-bench $(LIBRARY)
	python -m tests.benchmarks $(ONLY)

chaos: packages-demo $(LIBRARY)
	python -m tests.soak.chaos $(SEED)

soak: packages-wide $(LIBRARY)
	ATTACHES=1000 $(PYTEST) tests/client/test_threads.py
	EXPORTS=100 $(PYTEST) -s tests/servers/test_redis_gcc.py
	python -m tests.soak.fleet

fuzz: packages-demo $(LIBRARY)
	python -m pip install --quiet atheris
	python -m tests.fuzz $(SECONDS)

clean:
	rm -rf .venv .cache dist client/shmprof/toolchain/native client/shmprof/client/*.so

packages-%:
	@deploy/setup.sh $*

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet --no-compile --editable '.[dev]'
	touch $@

$(LIBRARY): .venv/installed $(C_SOURCES) $(wildcard client/c/gcc/sections.*) \
		client/shmprof/toolchain/library.py deploy/build_hook.py
	"$(BIN)/python" deploy/build_hook.py
