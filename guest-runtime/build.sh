#!/bin/sh
# Rebuilds the sealed runtime in host/sandbox/runtime, byte for byte, and installs what that needs.
# It is written for Debian 12 with Rust 1.95.0; other compilers give a working runtime with other bytes.
set -eu

here=$(cd "$(dirname "$0")" && pwd -P)
out=$here/../host/sandbox/runtime
# shellcheck source=guest-runtime/tools.sh
. "$here/tools.sh"

cargo_wasm build
"$tools/binaryen/bin/wasm-opt" "$here/target/wasm32-wasip1/release/wfx_guest.wasm" -o "$here/target/guest.wasm" \
  -O3 --strip-debug --strip-producers
cargo_seal build

cd "$here/prelude"
"$here/target/seal/debug/wfx-seal" "$out/guest.wasm.gz" "$here/target/guest.wasm" \
  errors.js console.js absent.js locale.js args.js primitives.js
sha256sum <"$out/guest.wasm.gz" | cut -c1-64 >"$out/guest.sha256"

# A test compares these with the sources, to catch an artifact that is out of date.
cd "$here/.."
find guest-runtime wit \( -name target -o -name lint.sh -o -name '.*' \) -prune -o -type f -print |
  LC_ALL=C sort | xargs sha256sum >"$out/sources.sha256"
cat "$out/guest.sha256"
