# SLURM_PREFIX  where Slurm is installed, if not where the commands on PATH are
# SLURM_SRC     Slurm's source, as a tree or a tarball, if not the distribution's
# DESTDIR, PREFIX and PLUGIN_DIR direct `make install`; see docs/install.md
CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
RELEASE := $(TARGET)/release
# The tests mostly wait for Slurm, so many more of them than cores run at once.
TEST_THREADS ?= 8

export QUOTA_BUILD_DIR := $(abspath $(RELEASE))
export QUOTA_FAULTY_PLUGIN := $(abspath $(TARGET))/faulty/job_submit_quota.so

# sudo resets PATH, so there the Slurm that `make` chose stands.
BUILT_FOR := $(RELEASE)/slurm-prefix
SLURM := $(or $(SLURM_PREFIX),$(if $(SUDO_USER),$(shell cat $(BUILT_FOR) 2>/dev/null)),$(shell scripts/slurm-prefix 2>/dev/null))
# Left unset for /usr, or cargo would build everything again when it is run by hand.
ifneq ($(filter-out /usr,$(SLURM)),)
export SLURM_PREFIX := $(SLURM)
endif

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)

.PHONY: all demo demo-shell demo-web screenshot faulty-plugin test e2e clients valgrind lint fuzz bench install uninstall deb rpm clean
.NOTPARALLEL:

all: setup-build
	@echo "Building for Slurm $$(slurm-headers/version) in $(SLURM). For another, set SLURM_PREFIX."
	$(CARGO) build --release --locked -p slurm-quota -p quota-spank -p squota
	ln -f $(RELEASE)/libjob_submit_quota.so $(RELEASE)/job_submit_quota.so
	ln -f $(RELEASE)/libspank_quota.so $(RELEASE)/spank_quota.so
	@scripts/slurm-prefix >$(BUILT_FOR)

setup-%:
	@scripts/setup $*

demo: setup-demo all
	@$(CARGO) run --quiet --locked -p quota-sandbox --bin demo

demo-shell: setup-demo all
	@$(CARGO) run --quiet --locked -p quota-sandbox --bin demo -- --shell

demo-web: setup-demo all
	@$(CARGO) run --quiet --locked -p quota-sandbox --bin demo -- --web

screenshot: setup-test all
	CARGO=$(CARGO) scripts/screenshot

faulty-plugin: setup-build
	tests/e2e/faults/wrong-headers $(TARGET)/faulty/headers
	SLURM_SRC=$(abspath $(TARGET))/faulty/headers $(CARGO) build --locked -p slurm-quota --features fault-injection
	install -D $(TARGET)/debug/libjob_submit_quota.so $(TARGET)/faulty/wrong_headers.so
	$(CARGO) build --locked -p slurm-quota --features fault-injection
	install -D $(TARGET)/debug/libjob_submit_quota.so $(QUOTA_FAULTY_PLUGIN)

test: setup-test all faulty-plugin
	$(CARGO) test --locked --workspace --no-fail-fast -- --test-threads=$(TEST_THREADS)

e2e: setup-test all faulty-plugin
	$(CARGO) test --locked --test e2e -- --test-threads=$(TEST_THREADS) $(ONLY)

# Workflow tools from PyPI against a limit, under hold and under reject. Needs root.
clients: setup-clients all
	python3 -m venv $(TARGET)/clients
	$(TARGET)/clients/bin/pip install --quiet -r tests/e2e/faults/clients.txt
	QUOTA_CLIENTS=$(abspath $(TARGET))/clients $(CARGO) test --locked --test e2e -- --ignored faults::clients

valgrind: setup-test all
	CARGO=$(CARGO) tests/e2e/faults/valgrind $(TARGET)/valgrind

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	git grep -lE '^#!/(usr/)?bin/(env )?(ba)?sh' -- ':!*.rs' ':!*.md' | xargs shellcheck
	packaging/notices | diff - packaging/NOTICES
	npx --yes @biomejs/biome@2.6.12 lint --error-on-warnings
	python3 -m venv $(TARGET)/ruff && $(TARGET)/ruff/bin/pip install --quiet ruff==0.17.8
	$(TARGET)/ruff/bin/ruff check --no-cache tests && $(TARGET)/ruff/bin/ruff format --no-cache --check tests

# make bench ARGS=--help
bench: setup-bench all
	$(CARGO) run --release --locked -p quota-bench -- $(ARGS)

# Under sudo, root seldom has the user's Rust, so what `make` built is installed as it is.
install: $(if $(SUDO_USER),,all)
	@packaging/install controller client

uninstall:
	@packaging/install uninstall

deb rpm: %: setup-% all
	packaging/$@ $(VERSION) $(TARGET)/packages

fuzz:
	fuzz/run 600

clean:
	$(CARGO) clean
	rm -rf slurm-headers/unpacked
