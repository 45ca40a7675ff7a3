# Everything but `guest`, `test-full`, `test-model` and `bench` needs only Rust, git and a POSIX shell.

.PHONY: test test-full test-model check guest bench fuzz dist

test:
	cargo test --locked

# Tests that need Node, PostgreSQL, a browser or an outside CLI. Each script installs and starts what it needs.
test-full:
	cargo test --locked --no-run
	set -e; for suite in tests/outside/*.sh; do case $$suite in */local-model.sh) ;; *) $$suite ;; esac; done

# A real model under llama-server. It downloads about 4 GB.
test-model:
	cargo build --locked
	tests/outside/local-model.sh target/debug/wfx

check:
	.ci/lint

# Rebuilds the sealed runtime, byte for byte.
guest:
	guest-runtime/build.sh

bench:
	cargo build --locked --release
	tests/bench/run.sh target/release/wfx
