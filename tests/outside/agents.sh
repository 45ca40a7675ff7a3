#!/bin/sh
# Runs the tests of the back ends that need the programs of others: aimock, Claude Code and Codex, which this installs
# under target/tools, and bubblewrap. They run where there is only loopback, so no real provider can be reached.
#
# usage: agents.sh [FILTER]
set -eu
cd "$(dirname "$0")/../.."

command -v bwrap >/dev/null || { echo 'install bubblewrap first (apt-get install bubblewrap)' >&2; exit 1; }
tools=target/tools/agents
packages='@copilotkit/aimock@1.44.0 @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4'
if [ "$(cat "$tools/installed" 2>/dev/null)" != "$packages" ]; then
  # shellcheck disable=SC2086 # One word a package.
  npm install --prefix "$tools" --no-audit --no-fund $packages
  echo "$packages" >"$tools/installed"
fi

cargo test --test wfx --no-run
exec bwrap --dev-bind / / --unshare-net --die-with-parent \
  cargo test --offline --test wfx -- --ignored "${1:-agents::outside_}"
