#!/bin/sh
# Checks the job of docs/ci.md with actionlint, and runs its commands against a model on loopback. Needs Node and git,
# and micromamba to fetch actionlint.
#
# usage: ci.sh WFX
set -eu
wfx=$(command -v "${1:?usage: ci.sh WFX}")
wfx=$(cd "$(dirname "$wfx")" && pwd)/$(basename "$wfx")
cd "$(dirname "$0")/../.."

tools=$PWD/target/tools/actionlint
[ -x "$tools/bin/actionlint" ] || micromamba create --yes --quiet --prefix "$tools" --channel conda-forge actionlint=1.7
# shellcheck disable=SC2016 # The backquotes are Markdown's.
sed -n '/^```yaml$/,/^```$/{/^```/!p;}' docs/ci.md | PATH=$tools/bin:$PATH actionlint -
exec node tests/outside/ci.mjs "$wfx"
