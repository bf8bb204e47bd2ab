# Every target installs what it needs: Debian packages through deploy/setup.sh, the rest into .venv.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
LIBRARY := client/shmprof/toolchain/native/libshmprof.o
C_SOURCES := $(sort $(shell find client/c daemon/c protocol/include -name '*.[ch]'))
C_FILES := $(C_SOURCES) $(wildcard tests/*/*.[ch] tests/programs/*.[ch]pp deploy/demo/*.c)
GO_FILES := $(shell find client/go tests -name '*.go')
# The tests' own Go, which is fetched when it is first needed.
WITH_GO = bin=$$(python -m tests.support.go) && export PATH="$$bin:$$PATH" GOROOT= GOTOOLCHAIN=local &&
PYTEST := "$(BIN)/python" -m pytest
# One more than two cores, because tests often wait for a daemon's next sweep.
WORKERS ?= 3

export PATH := $(BIN):$(PATH)
# Without cached bytecode every command starts more slowly than an installed copy would.
unexport PYTHONDONTWRITEBYTECODE

.NOTPARALLEL:
.PHONY: demo demo-live test test-wide lint format bench chaos soak fuzz clean

demo: packages-demo $(LIBRARY)
	python deploy/demo/demo.py

demo-live: packages-demo $(LIBRARY)
	python deploy/demo/demo.py --live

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
	$(WITH_GO) changes=$$(gofmt -d $(GO_FILES)) && printf %s "$$changes" && test -z "$$changes"
	$(WITH_GO) go vet -C client/go && go vet -C client/go -tags alone && go vet -C tests/programs/go ./...

format: $(LIBRARY)
	ruff check --fix-only
	ruff format
	clang-format -i $(C_FILES)
	$(WITH_GO) gofmt -w $(GO_FILES)

bench: packages-bench $(LIBRARY)
	python -m tests.benchmarks $(ONLY)

chaos: packages-demo $(LIBRARY)
	python -m tests.soak.chaos $(SEED)

soak: packages-wide $(LIBRARY)
	ATTACHES=1000 $(PYTEST) tests/client/test_threads.py
	ATTACHES=1000 $(PYTEST) tests/go/test_late.py -k many
	$(PYTEST) tests/go/soak_wrap.py
	EXPORTS=100 $(PYTEST) -s tests/servers/test_redis_gcc.py
	SEEDS=25 $(PYTEST) -n $(WORKERS) tests/lines -k generated_programs
	python -m tests.soak.forks
	python -m tests.soak.fleet
	python -m tests.soak.compaction
	python -m tests.soak.faults

fuzz: packages-demo $(LIBRARY)
	python -m pip install --quiet atheris
	python -m tests.fuzz $(SECONDS)

clean:
	rm -rf .venv .cache dist demo-report client/shmprof/toolchain/native client/shmprof/*/*.so

packages-%:
	@deploy/setup.sh $*

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet --no-compile --editable '.[dev]'
	touch $@

$(LIBRARY): .venv/installed $(C_SOURCES) $(wildcard client/c/formats/gcov/*/sections.*) \
		$(wildcard client/go/*) client/shmprof/toolchain/library.py deploy/build_hook.py
	"$(BIN)/python" deploy/build_hook.py
