PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup test lint

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.PHONY: crds
crds: $(READY)
	$(BIN)/python -m py_scheduler.kube.crds crds

.PHONY: bench-scale-in
bench-scale-in: $(READY)
	$(BIN)/python -m benchmarks.scale_in

.PHONY: exact bench-planted bench-search
exact: $(READY)
	$(BIN)/python -m benchmarks.exact
	$(BIN)/python -m benchmarks.exact --leaning --instances 1000
	$(BIN)/python -m benchmarks.exact_victims
	$(BIN)/python -m benchmarks.exact_devices

bench-planted: $(READY)
	$(BIN)/python -m benchmarks.planted

bench-search: $(READY)
	$(BIN)/python -m benchmarks.large_trees

.PHONY: conformance
conformance: $(READY)
	$(BIN)/python -m tests.conformance $(ARGS)

.PHONY: bench bench-devices bench-engine bench-moves bench-packing bench-preemption bench-replay
bench: $(READY)
	$(BIN)/python -m benchmarks.live $(ARGS)

bench-engine: $(READY)
	$(BIN)/python -m benchmarks.engine_scale

bench-devices bench-moves bench-packing bench-preemption bench-replay: bench-%: $(READY)
	$(BIN)/python -m benchmarks.$* $(ARGS)

.PHONY: chaos bench-failover bench-soak kind-test kind-rehearsal
chaos: $(READY)
	$(BIN)/python -m tests.chaos $(ARGS)

bench-failover bench-soak: bench-%: $(READY)
	$(BIN)/python -m benchmarks.$* $(ARGS)

kind-test: $(READY)
	tests/kind/run.sh

kind-rehearsal: $(READY)
	$(BIN)/python -m tests.kind.rehearsal $(ARGS)

.PHONY: demo bench-simulate
demo: $(READY)
	@$(BIN)/python examples/demo/demo.py

bench-simulate: $(READY)
	$(BIN)/python -m benchmarks.simulate $(ARGS)

.PHONY: lifecycle integration
lifecycle: $(READY)
	$(BIN)/python -m tests.lifecycle $(ARGS)

integration: $(READY)
	$(BIN)/python -m tests.integration $(ARGS)

.PHONY: same-decisions
same-decisions: $(READY)
	$(BIN)/python -m benchmarks.decisions $(ARGS)

.PHONY: compat
compat: $(READY)
	$(BIN)/python -m tests.compat $(ARGS)

.PHONY: bench-hostile bench-hostile-live
bench-hostile: $(READY)
	$(BIN)/python -m benchmarks.hostile $(ARGS)

bench-hostile-live: $(READY)
	$(BIN)/python -m benchmarks.hostile.live $(ARGS)

.PHONY: sharing bench-sharing bench-sharing-cost
sharing: $(READY)
	$(BIN)/python -m benchmarks.sharing_cases $(ARGS)

bench-sharing: $(READY)
	$(BIN)/python -m benchmarks.sharing_replay $(ARGS)

bench-sharing-cost: $(READY)
	$(BIN)/python -m benchmarks.sharing_cost

.PHONY: test-ui bench-page bench-positions
test-ui: $(READY)
	$(BIN)/pytest -q tests/ui/test_page.py

bench-page bench-positions: bench-%: $(READY)
	$(BIN)/python -m benchmarks.$* $(ARGS)
