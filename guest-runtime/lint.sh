#!/bin/sh
# Checks the format of the guest's Rust, and lints it. Installs what that needs.
set -eu

here=$(cd "$(dirname "$0")" && pwd -P)
# shellcheck source=guest-runtime/tools.sh
. "$here/tools.sh"

cargo fmt --all --check --manifest-path "$here/Cargo.toml"
cargo_seal clippy -- -D warnings
cargo_wasm clippy -- -D warnings
