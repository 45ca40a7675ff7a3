#!/bin/sh
# Installs wfx in each way that users do, outside the checkout, and runs and audits a workflow with each. These are
# debug builds, which share the dependencies that the tests compiled. The release workflow tests the real packages.
set -eu
cd "$(dirname "$0")/../.."
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# try BINARY WORKFLOW
try() (
  cd "$(mktemp -d "$scratch/home.XXXXXX")"
  env -i HOME="$PWD" "$1" exec "$2" --agent simulate --json | grep '"status":"completed"' >/dev/null
  env -i HOME="$PWD" "$1" replay latest
)

# install_to ROOT [ARGUMENT...]
install_to() (
  cd "$scratch"
  cargo install --debug --target-dir "$checkout/target" --root "$@"
)

# A repository of its own, so that changes which are not yet committed are tested too.
git init -q "$scratch/wfx"
git ls-files -z | xargs -0 cp -P --parents -t "$scratch/wfx"
git -C "$scratch/wfx" add .
git -C "$scratch/wfx" -c user.name=test -c user.email=test@example.invalid commit -qm Test
install_to from-git --locked --git "file://$scratch/wfx" wfx
try "$scratch/from-git/bin/wfx" "$scratch/wfx/scripts/review.js"

# The patches stand in for the registry that the crates would be published to.
rm -f target/package/*.crate
cargo package --locked --workspace --exclude wfx-fuzz --allow-dirty --no-verify
for crate in target/package/*.crate; do tar -xzf "$crate" -C "$scratch"; done
version=$(cargo pkgid | sed 's/.*[#@]//')
for crate in "$scratch"/wfx-*-"$version"; do
  echo "patch.crates-io.$(basename "$crate" "-$version").path = '$crate'"
done >"$scratch/patches.toml"
install_to from-crates --locked --config patches.toml --path "wfx-$version"
try "$scratch/from-crates/bin/wfx" "$scratch/wfx/scripts/release-check.json"

strip "$scratch/from-crates/bin/wfx"
.ci/pack "$scratch/from-crates/bin/wfx" "$scratch/dist"
tests/outside/packages.sh "$scratch/dist"
