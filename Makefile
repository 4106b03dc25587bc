# The logic is in xtask/. ARGS chooses among benchmarks, suites or rungs, as in `make bench ARGS=short`.
PREFIX ?= /usr/local

.PHONY: all demo install test cluster-test simulate bench conformance ladder docs

all:
	cargo xtask stage

install:
	cargo xtask install "$(DESTDIR)$(PREFIX)"

test: all
	cargo test --locked --workspace

cluster-test: all
	FI_PROVIDER=tcp cargo test --locked --workspace -- --ignored --test-threads=1

simulate:
	cargo run --locked --release --package tutti-simulator

demo bench conformance ladder docs:
	cargo xtask $@ $(ARGS)
