PREFIX := $(CURDIR)/.conda
FETCHED := $(CURDIR)/.tools/bin/micromamba
CONDA ?= $(firstword $(shell command -v micromamba || command -v mamba || command -v conda || true) $(FETCHED))
IS_CONDA := $(filter conda,$(notdir $(CONDA)))
RUN := "$(CONDA)" run $(if $(IS_CONDA),--no-capture-output) -p "$(PREFIX)"
PLATFORM := $(subst Darwin,osx,$(subst Linux,linux,$(shell uname -s)))-$(subst x86_64,64,$(shell uname -m))

.PHONY: setup demo test lint zip bench accuracy

setup: .conda/.product

demo: setup
	$(RUN) python scripts/demo.py

zip: setup
	$(RUN) python scripts/build_zip.py

test: .conda/.development
	$(RUN) python -m pytest $(TESTS)

lint: .conda/.development
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports
	$(RUN) bandit -q -r backend marsdem_plugin

bench: .conda/.development
	$(RUN) python -m benchmarks $(PARTS)

accuracy: .conda/.development
	$(RUN) marsdem-train score
	$(RUN) python -m benchmarks.accuracy

$(FETCHED):
	mkdir -p .tools
	curl -fLsS https://micro.mamba.pm/api/micromamba/$(PLATFORM)/latest | tar -xj -C .tools bin/micromamba

.conda/.created: environment.yml | $(filter $(FETCHED),$(CONDA))
	rm -rf "$(PREFIX)"
	"$(CONDA)" $(if $(IS_CONDA),env) create -q -y -p "$(PREFIX)" -f environment.yml
	touch $@

.conda/.product: .conda/.created pyproject.toml
	$(RUN) python -m pip install -q -e .
	touch $@

# PyPI's torch for Linux is a CUDA build of several GB, so the CPU build comes from conda-forge.
.conda/.development: .conda/.product
	"$(CONDA)" install -q -y -p "$(PREFIX)" --override-channels -c conda-forge "pytorch-cpu>=2.9,<2.15" scipy
	$(RUN) python -m pip install -q -e ".[dev]"
	touch $@
