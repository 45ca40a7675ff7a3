# docs/development.md says what each target needs.

.PHONY: test test-full test-install test-model check check-platforms dist guest panel fuzz bench

test:
	cargo test --locked

# Tests that need Node, PostgreSQL, a browser or an outside CLI. Each script installs and starts what it needs, and
# the last line runs every ignored test that they do not.
test-full:
	tests/outside/clients.sh
	tests/outside/panel.sh
	tests/outside/panel.sh --firefox
	tests/outside/server.sh
	tests/outside/ci.sh target/debug/wfx
	cargo test --locked -- --ignored --skip server:: $(patsubst %,--skip %::outside,agents graph assist panel money doctor traces)

# Installs wfx from a git URL, its packaged crates, the archive and the npm packages, and runs a workflow with each.
test-install:
	tests/outside/install.sh

# A real model under Ollama. It downloads about 7 GB.
test-model:
	cargo build --locked
	tests/outside/local-model.sh target/debug/wfx

check:
	.ci/lint

# Checks that the tree compiles for macOS and for Linux on Arm.
check-platforms:
	.ci/cross aarch64-apple-darwin aarch64-unknown-linux-gnu

# The archive and the npm packages, in dist/. With GLIBC=2.28, cargo-zigbuild links the binary for that glibc.
dist:
	.ci/dist $(GLIBC)
	.ci/pack target/dist/wfx dist

# Rebuilds the sealed runtime, byte for byte.
guest:
	guest-runtime/build.sh

# Rebuilds the panel's bundled script and style sheet, which are committed.
panel:
	host/server/src/panel/build.sh

fuzz:
	tests/fuzz/run.sh 600

bench: dist
	tests/bench/run.sh target/dist/wfx
