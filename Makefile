# SLURM_PREFIX  where Slurm is installed, if not in /usr
# SLURM_SRC     Slurm's source, as a tree or a tarball, if not the distribution's
CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
RELEASE := $(TARGET)/release
# The tests mostly wait for Slurm, so many more of them than cores run at once.
TEST_THREADS ?= 8

export QUOTA_BUILD_DIR := $(abspath $(RELEASE))
export QUOTA_FAULTY_PLUGIN := $(abspath $(TARGET))/faulty/job_submit_quota.so

.PHONY: all faulty-plugin test e2e lint clean
.NOTPARALLEL:

all: setup-build
	$(CARGO) build --release --locked -p slurm-quota -p quota-spank -p squota
	ln -f $(RELEASE)/libjob_submit_quota.so $(RELEASE)/job_submit_quota.so

setup-%:
	@scripts/setup $*

faulty-plugin: setup-build
	$(CARGO) build --locked -p slurm-quota --features fault-injection
	install -D $(TARGET)/debug/libjob_submit_quota.so $(QUOTA_FAULTY_PLUGIN)

test: setup-test all faulty-plugin
	$(CARGO) test --locked --workspace --no-fail-fast -- --test-threads=$(TEST_THREADS)

e2e: setup-test all faulty-plugin
	$(CARGO) test --locked --test e2e -- --test-threads=$(TEST_THREADS) $(ONLY)

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	git grep -lE '^#!/(usr/)?bin/(env )?(ba)?sh' -- ':!*.rs' ':!*.md' | xargs shellcheck

clean:
	$(CARGO) clean
	rm -rf slurm-headers/unpacked
