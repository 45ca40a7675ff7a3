#!/bin/sh
# Runs the server's tests that need schemathesis, Node, PgBouncer or PostgreSQL, of which each test starts its own.
#
# usage: server.sh [FILTER]
set -eu
cd "$(dirname "$0")/../.."
. tests/outside/tools.sh

# Debian keeps PostgreSQL's server programs off PATH.
for programs in /usr/lib/postgresql/*/bin; do PATH=$programs:$PATH; done
PATH=$PATH:/usr/sbin
need initdb postgresql >/dev/null
need pgbouncer pgbouncer >/dev/null
provide pip target/tools/server schemathesis==4.32.5

PATH=$PWD/target/tools/server/bin:$PATH exec cargo test --test wfx -- --ignored "${1:-server::}"
