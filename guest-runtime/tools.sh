# shellcheck shell=sh
# Installs the tools that cross-compile the guest, and runs Cargo with them. Sourced with $here set to this folder.

tools=${here:?}/target/tools
wasi_include=/usr/include/wasm32-wasi

packages="clang-19 lld-19 llvm-19 libclang-19-dev libclang-rt-19-dev-wasm32 wasi-libc patch"
# shellcheck disable=SC2086
if ! dpkg -s $packages >/dev/null 2>&1; then
  sudo=$([ "$(id -u)" = 0 ] || echo sudo)
  $sudo apt-get update -qq
  $sudo apt-get install -qq --no-install-recommends $packages
fi

# from_conda_forge NAME VERSION [OPTION]
from_conda_forge() {
  [ -d "$tools/$1/lib" ] && return
  command -v micromamba >/dev/null || { echo "building the guest needs micromamba on PATH, to fetch $1" >&2; exit 1; }
  micromamba create --yes --quiet --prefix "$tools/$1" --channel conda-forge ${3:+"$3"} "$1=$2"
}
from_conda_forge rust-src 1.95.0 --no-deps
from_conda_forge binaryen 121

# cargo_wasm COMMAND [ARGUMENT...]
cargo_wasm() (
  command=$1
  shift
  # Cargo reads settings from the folders above the current one, and none of those may shape the artifact.
  cd /
  unset RUSTFLAGS CARGO_ENCODED_RUSTFLAGS CFLAGS CARGO_INCREMENTAL
  cargo fetch --locked --manifest-path "$here/Cargo.toml"

  # Cargo hashes the standard library's path into every symbol, so reach it by one that is the same everywhere.
  exec 7<"$tools/rust-src"
  flags="--remap-path-prefix=/dev/fd/7=/rust -L /usr/lib/wasm32-wasi -Clink-self-contained=no -Ctarget-feature=+simd128"
  flags="$flags -Clink-arg=--stack-first -Clink-arg=-zstack-size=4194304 --remap-path-prefix=$here=/guest"
  # The name of each folder holds that of a registry, which differs behind a mirror.
  for registry in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
    flags="$flags --remap-path-prefix=$registry=/crates"
  done
  export CARGO_TARGET_WASM32_WASIP1_RUSTFLAGS="$flags"

  # No prebuilt standard library is needed: -Zbuild-std compiles it.
  export RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=/dev/fd/7/lib/rustlib/src/rust/library
  export RQUICKJS_SYS_NO_WASI_SDK=1 CC_wasm32_wasip1="$here/quickjs/cc.sh" AR_wasm32_wasip1=llvm-ar-19
  export LIBCLANG_PATH=/usr/lib/llvm-19/lib
  export BINDGEN_EXTRA_CLANG_ARGS_wasm32_wasip1="-nostdlibinc -isystem $wasi_include -fvisibility=default"
  # Cargo does not know of the files in quickjs/, but it compiles QuickJS again when these flags change.
  changes=-DWFX_CHANGES=$(cat "$here"/quickjs/* | cksum | cut -d' ' -f1)
  export CFLAGS_wasm32_wasip1="--sysroot=/usr -isystem $wasi_include -msimd128 -mnontrapping-fptoint $changes"

  cargo "$command" --locked --manifest-path "$here/Cargo.toml" --target-dir "$here/target" --release \
    --target wasm32-wasip1 -Zbuild-std=std,panic_abort "$@"
)

# cargo_seal COMMAND [ARGUMENT...]
cargo_seal() (
  command=$1
  shift
  cd /
  cargo "$command" --locked --manifest-path "$here/seal/Cargo.toml" --target-dir "$here/target/seal" "$@"
)
