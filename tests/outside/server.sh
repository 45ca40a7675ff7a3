#!/bin/sh
# Runs the server's tests that need PostgreSQL, of which each test starts its own, and schemathesis, which this installs
# under target/tools.
#
# usage: server.sh [FILTER]
set -eu
cd "$(dirname "$0")/../.."

# Debian keeps PostgreSQL's server programs off PATH.
for programs in /usr/lib/postgresql/*/bin; do PATH=$programs:$PATH; done
command -v initdb >/dev/null || { echo 'install PostgreSQL first (apt-get install postgresql)' >&2; exit 1; }

tools=$PWD/target/tools/server
packages='schemathesis==4.32.5'
if [ "$(cat "$tools/installed" 2>/dev/null)" != "$packages" ]; then
  python3 -m venv "$tools"
  "$tools/bin/pip" install --quiet "$packages"
  echo "$packages" >"$tools/installed"
fi

PATH=$tools/bin:$PATH exec cargo test --test wfx -- --ignored "${1:-server::outside_}"
