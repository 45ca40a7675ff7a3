#!/bin/sh
# Checks the format of the guest's Rust, and lints it. Installs what that needs.
set -eu

here=$(cd "$(dirname "$0")" && pwd -P)
# shellcheck source=guest-runtime/tools.sh
. "$here/tools.sh"

cargo fmt --all --check --manifest-path "$here/Cargo.toml"
cargo_seal clippy -- -D warnings
# wit-bindgen spreads the fields of `start`'s input over the arguments of a function that it generates.
cargo_wasm clippy -- -D warnings -A clippy::too_many_arguments
