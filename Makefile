PYTHON ?= python3
BIN := .venv/bin
PEERS := .venv-peers/bin
LOWEST := .venv-lowest/bin

# Between them, these use everything that rtverify and its extras depend on.
QUICK_TESTS := \
	tests/training/test_train.py::test_dask_gives_the_same_model_though_a_worker_is_killed \
	tests/audio/test_files.py tests/features tests/cli tests/evaluation tests/models \
	tests/daemon/test_keys.py::test_only_listed_keys_are_heard_and_each_within_its_limits \
	tests/daemon/test_live.py::test_doctor_judges_the_microphone_and_the_site \
	tests/apps/test_mqtt.py::test_the_bridge_reports_to_home_assistant_and_retains_no_decision \
	tests/web/test_guards.py::test_every_route_refuses_a_missing_or_a_wrong_credential \
	tests/web/test_guards.py::test_it_makes_a_certificate_and_keeps_it \
	tests/audio/test_network.py::test_audio_that_is_not_live_is_a_fault tests/controller/test_devices.py \
	tests/store/test_sheet.py::test_a_workbook \
	tests/store/test_settings.py tests/numeric \
	tests/verify/test_neural.py::test_a_download_is_checked_and_kept_in_the_site \
	tests/verify/test_neural.py::test_campplus_is_recognised_and_decides_with_and_without_prompts

.PHONY: demo compiled test lowest lint bench

demo: .venv/installed
	$(BIN)/rtverify demo

# Once, and not in every worker at the same time.
compiled: .venv/installed-dev
	$(BIN)/python -c "import rtverify.daemon.server, rtverify.enrolment.enrol"

# Many tests wait for speech in real time, so there are more workers than a small machine has cores.
test: compiled
	$(BIN)/pytest -n 4 --dist loadgroup

# The demo and the quick tests, with every dependency at its lower bound.
lowest: export NUMBA_CACHE_DIR := $(CURDIR)/.venv-lowest/numba-cache
lowest: .venv-lowest/installed
	$(LOWEST)/rtverify demo
	$(LOWEST)/pytest -n 2 $(QUICK_TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# NETWORK is CAM++ as ONNX and CORPUS the speech corpus. The rows that need them are left out without.
bench: .venv/installed-dev .venv-peers/installed
	$(BIN)/python -m compileall -q rtverify
	$(BIN)/python -m tools.bench --peers $(PEERS)/python \
		$(if $(NETWORK),--network $(NETWORK)) $(if $(CORPUS),--corpus $(CORPUS))

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -q -e ".[dev]"
	touch $@

# Each NAME>=VERSION in pyproject.toml becomes NAME==VERSION.
.venv-lowest/installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	grep -oE '[[:alnum:]_.-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > .venv-lowest/pins.txt
	$(LOWEST)/pip install -q --no-compile --constraint .venv-lowest/pins.txt -e ".[dev]"
	touch $@

.venv-peers/installed:
	$(PYTHON) -m venv .venv-peers
	$(PEERS)/pip install -q kaldi-native-fbank scikit-learn sherpa-onnx soundfile webrtcvad-wheels
	touch $@
