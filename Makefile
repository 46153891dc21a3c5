FEATURES ?=
# CORE=1 leaves out the features `crawl` and `hub`, and so every crate for HTML, cookies and sitemaps.
CORE ?=
IS_CORE = $(filter-out 0,$(CORE))
TARGET ?= $(shell rustc -vV | sed -n 's/^host: //p')
# macOS has no static C library. Naming the target keeps the flag away from build scripts and macros.
STATIC = $(if $(findstring darwin,$(TARGET)),,-C target-feature=+crt-static)
# Packed relocations save half a megabyte, on disk and in memory. glibc reads them from 2.36 on.
GLIBC_MINOR = $(if $(filter $(shell uname -m)-%-linux-gnu,$(TARGET)),$(shell getconf GNU_LIBC_VERSION | cut -d. -f2))
PACKED = $(shell [ 0$(GLIBC_MINOR) -lt 36 ] || echo -C link-arg=-Wl,-z,pack-relative-relocs)
# Panic messages name source files. These names replace the builder's folders, so that two builds are alike. The last match wins.
PATHS = "--remap-path-prefix=$(CURDIR)=/si-agent" \
	"--remap-path-prefix=$(or $(CARGO_HOME),$(HOME)/.cargo)=/cargo" \
	"--remap-path-prefix=$(shell rustc --print sysroot)/lib/rustlib/src/rust=/rustc/$(shell rustc -vV | sed -n 's/^commit-hash: //p')"
EXE = $(if $(findstring windows,$(TARGET)),.exe)

.PHONY: help demo test lint dist release audit bench fuzz soak cross-test

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{ printf "  make %-11s %s\n", $$1, $$2 }'

demo: ## Show a table, a page as Markdown, a change and the example jobs, on a site on loopback
	cargo build --locked --features '$(FEATURES)'
	@.ci/need python3
	@.ci/need chromium || echo "Without a browser, the browser jobs will be skipped."
	@.ci/need curl || echo "Without curl, the command will fail."
	@python3 fixtures/demo.py $(or $(CARGO_TARGET_DIR),target)/debug/si-agent$(EXE)

test: ## Run the tests, installing what they need
	@.ci/test

lint: ## Check formatting, lints and types
	@.ci/lint

dist: ## Build the static release binary, target/dist/si-agent (FEATURES=postgres adds that store; CORE=1 leaves out crawling and the hub)
	@# Unlike RUSTFLAGS, this variable lets a path have spaces. The byte 037 separates its flags.
	flags=$$(printf '\037%s' $(STATIC) $(PACKED) $(PATHS)) && CARGO_ENCODED_RUSTFLAGS="$${flags#?}" \
		cargo build --locked --release --target-dir target --target $(TARGET) \
		--features '$(FEATURES)' $(if $(IS_CORE),--no-default-features)
	@mkdir -p target/dist
	@rm -f target/dist/si-agent$(EXE)
	cp target/$(TARGET)/release/si-agent$(EXE) target/dist/

release: ## Put the full and the core binary in target/publish, with SBOMs, notices and checksums (FEATURES as for dist)
	@.ci/release '$(FEATURES)'

audit: ## Look up Cargo.lock in the RustSec advisories, which needs the internet
	@.ci/tool cargo-audit audit

bench: ## Measure beside the peers, and fail if a figure has slipped past its limit
	tests/bench/run

fuzz: ## Fuzz every parser
	tests/fuzz/run

soak: ## Run 5,000 jobs while agents, browsers, hubs and PostgreSQL are killed
	tests/soak/run

cross-test: ## Test for Windows under Wine and arm64 under qemu, and lint for macOS
	.ci/cross-test
