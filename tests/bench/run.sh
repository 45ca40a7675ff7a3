#!/bin/sh
# Times wfx beside its peers and prints the table of docs/performance.md. The peers are installed under target/tools.
# Needs npm, micromamba, bubblewrap, GNU time and Chromium.
#
# usage: run.sh WFX [SECTION...]    sections: exec commands audit agents money reuse steps changes transcripts fronts server postgres panel
set -eu
here=$(cd "$(dirname "$0")" && pwd)
tools=${WFX_BENCH_TOOLS:-$here/../../target/tools/bench}
wfx=$(realpath "${1:?usage: run.sh WFX [SECTION...]}")
shift

mkdir -p "$tools"
[ -x "$tools/bin/smol-wf" ] || cargo install --root "$tools" smol-workflow-cli --version 0.3.4
[ -d "$tools/conda" ] || micromamba create -qy -p "$tools/conda" -c conda-forge nodejs=22 temporalio-cli=1.7.0 postgresql ripgrep
PATH=$tools/bin:$tools/conda/bin:$PATH
[ -d "$tools/node_modules" ] || SCARF_ANALYTICS=false npm install --prefix "$tools" --ignore-scripts --no-audit --no-fund \
  @dbos-inc/dbos-sdk@5.3.0 @restatedev/restate-sdk@1.17.2 @restatedev/restate-server@1.8.1 \
  @temporalio/client@1.28.0 @temporalio/proto@1.28.0 @temporalio/worker@1.28.0 @temporalio/workflow@1.28.0 \
  playwright-core@1.66.1
[ -x "$tools/clients/node_modules/.bin/claude" ] || npm install --prefix "$tools/clients" --no-audit --no-fund @anthropic-ai/claude-code@2.1.358
PATH=$tools/clients/node_modules/.bin:$PATH

# Node finds packages beside the importing file. Some peers call home, so there is only loopback.
rm -rf "$tools/bench"
cp -R "$here" "$tools/bench"
export WFX_EXAMPLES="$here/../../scripts"
CHROMIUM=$(command -v "${CHROMIUM:-chromium}") exec bwrap --dev-bind / / --unshare-net --die-with-parent node "$tools/bench/main.mjs" "$wfx" "$@"
