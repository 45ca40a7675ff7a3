#!/bin/sh
# Runs the tests of the back ends and front ends that need the programs of others: aimock, Claude Code, Codex, gh,
# Gemini CLI, both lines of the MCP TypeScript SDK and the OpenTelemetry collector Rotel. They run where there is only
# loopback, so no real provider can be reached.
#
# usage: clients.sh [FILTER...]
set -eu
cd "$(dirname "$0")/../.."
. tests/outside/tools.sh

bwrap=$(need bwrap bubblewrap)
need gh gh >/dev/null
provide_clients
provide pip target/tools/collector rotel==0.0.1a15
ln -sf "$PWD"/target/tools/collector/lib/*/site-packages/rotel/rotel-agent target/tools/collector/bin

[ $# -gt 0 ] || set -- doctor::outside traces::outside agents::outside assist::outside graph::outside money::outside
cargo test --test wfx --no-run
exec "$bwrap" --dev-bind / / --unshare-net --die-with-parent cargo test --offline --test wfx -- --ignored "$@"
