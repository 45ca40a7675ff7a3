#!/bin/sh
# Drives the panel in Chromium or in Firefox, with Playwright. CHROMIUM or FIREFOX names another binary. The tests run
# where there is only loopback, so that Claude Code and Codex can reach no real provider.
#
# usage: panel.sh [--firefox] [PATTERN]
set -eu
cd "$(dirname "$0")/../.."
. tests/outside/tools.sh

if [ "${1:-}" = --firefox ]; then
  shift
  PANEL_FIREFOX=$(need "${FIREFOX:-firefox-esr}" firefox-esr)
  export PANEL_FIREFOX
  # Later releases of Playwright send commands that Firefox ESR does not know.
  provide npm target/tools/firefox playwright-core@1.60.0
else
  CHROMIUM=$(need "${CHROMIUM:-chromium}" chromium)
  export CHROMIUM
  provide npm target/tools/panel playwright-core@1.66.1
fi
# Debian keeps PostgreSQL's server programs off PATH.
for programs in /usr/lib/postgresql/*/bin; do PATH=$programs:$PATH; done
need initdb postgresql >/dev/null
need faketime faketime >/dev/null
need openssl openssl >/dev/null
bwrap=$(need bwrap bubblewrap)
provide_clients

# A stale bundle would have the tests pass or fail on old code.
host/server/src/panel/build.sh --check
# This builds the binary too. `cargo build` would compile it all again, for want of one feature of Tokio.
cargo test --locked --test wfx --no-run
exec "$bwrap" --dev-bind / / --unshare-net --die-with-parent \
  node --test-reporter=spec --test-name-pattern="${1:-.}" tests/outside/panel/main.mjs
