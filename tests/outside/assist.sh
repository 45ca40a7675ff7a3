#!/bin/sh
# Runs the tests of `mcp` and `rpc` that need the programs of others: both lines of the official MCP TypeScript SDK and
# Claude Code, which this installs under target/tools, and Python and bubblewrap. They run where there is only
# loopback, so no real provider can be reached.
#
# usage: assist.sh [FILTER]
set -eu
cd "$(dirname "$0")/../.."

command -v bwrap >/dev/null || { echo 'install bubblewrap first (apt-get install bubblewrap)' >&2; exit 1; }
tools=target/tools/assist
packages='@modelcontextprotocol/sdk@1.32.3 @modelcontextprotocol/client@2.6.0 @anthropic-ai/claude-code@2.1.358'
if [ "$(cat "$tools/installed" 2>/dev/null)" != "$packages" ]; then
  # shellcheck disable=SC2086 # One word a package.
  npm install --prefix "$tools" --no-audit --no-fund --no-package-lock $packages
  echo "$packages" >"$tools/installed"
fi

cargo test --test wfx --no-run
exec bwrap --dev-bind / / --unshare-net --die-with-parent \
  cargo test --offline --test wfx -- --ignored "${1:-assist::outside}"
