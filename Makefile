# The logic is in xtask/. ARGS chooses among benchmarks, suites or rungs, as in `make bench ARGS=short`.
PREFIX ?= /usr/local

.PHONY: all demo install wheel dist test package-test cluster-test gpu-test simulate bench conformance ladder soak docs

all:
	cargo xtask stage

install:
	cargo xtask install "$(DESTDIR)$(PREFIX)"

wheel:
	python3 packaging/pip/backend.py

test: all
	cargo test --locked --workspace

package-test: all
	cargo test --locked --workspace --test installed -- --ignored packages::$(ARGS)

cluster-test: all
	FI_PROVIDER=tcp cargo test --locked --workspace -- --ignored --skip packages:: --test-threads=1

simulate:
	cargo run --locked --release --package tutti-simulator

dist demo bench conformance ladder soak gpu-test docs:
	cargo xtask $@ $(ARGS)
