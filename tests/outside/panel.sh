#!/bin/sh
# Drives the panel in Chromium, with the Playwright that this installs under target/tools. CHROMIUM names another browser
# binary.
#
# usage: panel.sh [PATTERN]
set -eu
cd "$(dirname "$0")/../.."

CHROMIUM=$(command -v "${CHROMIUM:-chromium}") || { echo 'install Chromium first (apt-get install chromium)' >&2; exit 1; }
export CHROMIUM
tools=target/tools/panel
packages='playwright-core@1.66.1'
if [ "$(cat "$tools/installed" 2>/dev/null)" != "$packages" ]; then
  npm install --prefix "$tools" --no-audit --no-fund "$packages"
  echo "$packages" >"$tools/installed"
fi

cargo build --locked
exec node --test-reporter=spec --test-name-pattern="${1:-.}" tests/outside/panel/main.mjs
