#!/bin/sh
# Installs the archive and the npm packages that .ci/pack left in a folder, and uses each with no Rust and no registry.
#
# usage: packages.sh FOLDER
set -eu
packed=$(cd "$1" && pwd)
cd "$(dirname "$0")/../.."
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
version=$(cargo pkgid | sed 's/.*[#@]//')
archive=wfx-$version-$(rustc --print host-tuple)
platform=$(node --print 'process.platform + "-" + process.arch')

# A PATH with Node, git and the system's programs, less any of Rust's.
mkdir "$scratch/path"
ln -s "$(node --print process.execPath)" "$(command -v npm)" "$(command -v git)" "$scratch/path"
find /usr/bin/ /bin/ -mindepth 1 -maxdepth 1 -not -name 'cargo*' -not -name 'rust*' \
  -exec sh -c 'ln -s "$@" "$0" 2>/dev/null || true' "$scratch/path" {} +

# as_user COMMAND...    runs it in a new home folder
as_user() (
  cd "$(mktemp -d "$scratch/home.XXXXXX")"
  exec env -i HOME="$PWD" PATH="$scratch/path" "$@"
)

# try WFX PACKAGE    runs and audits one of the package's examples
try() {
  # shellcheck disable=SC2016 # The inner shell expands these.
  as_user sh -ec '
    "$1" exec "$2/scripts/judge-panel.js" --agent simulate --json | grep "\"status\":\"completed\"" >/dev/null
    "$1" replay latest
    "$1" doctor | grep "the package.s code is used"
  ' sh "$@"
}

tar -xzf "$packed/$archive.tar.gz" -C "$scratch"
ln -s "$scratch/$archive/wfx" "$scratch/link"
try "$scratch/link" "$scratch/$archive"
ls "$scratch/$archive"/licenses/rquickjs-sys-*/quickjs/LICENSE "$scratch/$archive"/licenses/wasmtime-[0-9]*/LICENSE
if grep -rlF --exclude=wfx "$checkout/" "$scratch/$archive"; then echo "the archive names $checkout" >&2 && exit 1; fi

as_user npm install --offline --no-audit --no-fund --global --prefix "$scratch/a prefix" "$packed/wfx-$version-$platform.tgz"
try "$scratch/a prefix/bin/wfx" "$scratch/a prefix/lib/node_modules/wfx"

# The packages for a registry, installed side by side as they would be from there.
as_user npm install --offline --no-audit --no-fund --prefix "$scratch/project" \
  "$packed/npm/wfx-$version.tgz" "$packed/npm/wfx-$platform-$version.tgz"
try "$scratch/project/node_modules/.bin/wfx" "$scratch/project/node_modules/wfx"
rm -r "$scratch/project/node_modules/wfx-$platform"
as_user "$scratch/project/node_modules/.bin/wfx" --version 2>&1 | grep "wfx-$platform is not installed"
