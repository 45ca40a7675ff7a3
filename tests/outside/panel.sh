#!/bin/sh
# Drives the panel in Chromium, with Playwright. CHROMIUM names another browser binary.
#
# usage: panel.sh [PATTERN]
set -eu
cd "$(dirname "$0")/../.."
. tests/outside/tools.sh

CHROMIUM=$(need "${CHROMIUM:-chromium}" chromium)
export CHROMIUM
provide npm target/tools/panel playwright-core@1.66.1

# A stale bundle would have the tests pass or fail on old code.
host/server/src/panel/build.sh --check
# This builds the binary too. `cargo build` would compile it all again, for want of one feature of Tokio.
cargo test --locked --test wfx --no-run
exec node --test-reporter=spec --test-name-pattern="${1:-.}" tests/outside/panel/main.mjs
