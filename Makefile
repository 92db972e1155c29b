# Every target first makes the virtual environment and installs whatever it lacks.

PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
INSTALL := $(PIP_INSTALL) --editable
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
APT := $(SUDO) apt-get update -qq && $(SUDO) apt-get install -y -qq
BROWSER_PACKAGES := firefox-esr webkit2gtk-driver xvfb gstreamer1.0-libav gstreamer1.0-plugins-good gstreamer1.0-plugins-bad

.DELETE_ON_ERROR:
.PHONY: demo install test check-types run-tests test-unit benchmarks graphics browser postgresql

demo: install
	$(BIN)/rlhf train hopper-backflip $(ARGS)

install: .venv/installed graphics

test: .venv/installed-for-tests graphics browser postgresql
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	@$(MAKE) --no-print-directory --jobs 2 check-types run-tests

check-types: .venv/installed-for-tests
	$(BIN)/mypy rlhf

# A file's tests share cached runs, so each file goes to one worker. The short unit tests go last.
run-tests: .venv/installed-for-tests
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

test-unit: .venv/installed-for-tests
	$(BIN)/pytest --numprocesses 2 tests/unit -k 'not postgresql' $(ARGS)

benchmarks: .venv/installed-for-tests graphics browser postgresql
	$(INSTALL) '.[benchmarks]'
	mkdir -p benchmarks/runs
	$(BIN)/rlhf sweep benchmarks/sweeps/*.toml --db benchmarks/runs/sweeps.db
	$(BIN)/rlhf report --db benchmarks/runs/sweeps.db --out benchmarks/runs/report
	$(BIN)/python -m benchmarks.backflips
	for part in baselines teach table; do $(BIN)/python -m benchmarks.goals $$part; done
	$(BIN)/python -m benchmarks.goals teach --labels 50
	$(BIN)/python -m benchmarks.goals baselines robots
	$(BIN)/python -m benchmarks.goals teach robots --labels 175 --set rater=oracle
	$(BIN)/python -m benchmarks.baselines simulator
	for reward in learned true; do $(BIN)/python -m benchmarks.suites Pusher-v5 BipedalWalker-v3 LunarLander-v3 --reward $$reward; done
	$(BIN)/python -m benchmarks.time_to_return compare
	$(BIN)/python -m benchmarks.latency
	$(BIN)/python -m benchmarks.faults
	for part in workers size pair backup; do $(BIN)/python -m benchmarks.scale $$part; done
	$(BIN)/python -m benchmarks.a2c_speed
	$(BIN)/python -m benchmarks.atari pong
	$(BIN)/python -m benchmarks.atari --parallel
	$(BIN)/python -m benchmarks.hacking
	for part in style prior demonstrations label standalone table; do $(BIN)/python -m benchmarks.inputs $$part; done
	for part in learning sac export; do $(BIN)/python -m benchmarks.custom_envs $$part; done
	for part in learning frames first-pair table; do $(BIN)/python -m benchmarks.third_party $$part; done
	$(BIN)/python -m benchmarks.env_speed
	for part in loading many-runs overhead; do $(BIN)/python -m benchmarks.dashboard $$part; done
	for part in first-pair next-pair rendering; do $(BIN)/python -m benchmarks.rating_session $$part; done
	$(BIN)/python -m benchmarks.rating_session teach hopper-backflip
	for part in throughput crowd noisy-raters; do $(BIN)/python -m benchmarks.study $$part; done

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed. Name one with: make PYTHON=python3.11")'
	@if command -v apt-get >/dev/null && ! $(PYTHON) -c 'import ensurepip' 2>/dev/null; then \
		$(APT) python3-venv; fi
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv; the first time takes a few minutes."
	$(if $(TORCH),$(PIP_INSTALL) torch --index-url https://download.pytorch.org/whl/$(TORCH))
	$(INSTALL) .
	@touch $@

.venv/installed-for-tests: .venv/installed
	$(INSTALL) '.[test]'
	@touch $@

# macOS draws with what it ships. On Linux without apt, `rlhf doctor` names what is missing.
graphics:
	@if command -v apt-get >/dev/null && ! /sbin/ldconfig -p | grep -q libEGL_mesa; then \
		echo "Installing Mesa, to render clips."; $(APT) libegl1 libgl1 libgl1-mesa-dri; fi

# Tests that need Firefox, WebKit or axe-core are skipped where these cannot be installed.
browser: .venv/installed-for-tests
	@if command -v chromium >/dev/null; then :; \
	elif grep -qs '^ID=debian' /etc/os-release; then $(APT) chromium; \
	else $(BIN)/playwright install chromium; fi
	@if grep -qs '^ID=debian' /etc/os-release && ! dpkg -s $(BROWSER_PACKAGES) >/dev/null 2>&1; then \
		$(APT) --no-install-recommends $(BROWSER_PACKAGES); fi
	@if [ ! -e .venv/geckodriver ] && command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix $(CURDIR)/.venv/geckodriver --channel conda-forge geckodriver; fi
	@if [ ! -e .venv/node_modules/axe-core ] && command -v npm >/dev/null; then \
		npm install --silent --no-save --no-package-lock --prefix .venv axe-core@4.14.2; fi

# The tests start a server of their own, from these programs.
postgresql:
	@if command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1; then :; \
	elif command -v apt-get >/dev/null; then $(APT) postgresql; \
	else echo "The tests need PostgreSQL's initdb on the PATH."; exit 1; fi
