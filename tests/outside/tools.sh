# shellcheck shell=sh
# Installs the programs of others, for the scripts that source this.

# provide npm|pip|conda FOLDER PACKAGE...    does nothing if the folder has just these packages
provide() (
  manager=$1 folder=$2
  shift 2
  [ "$(cat "$folder/installed" 2>/dev/null)" != "$*" ] || return 0
  case $manager in
  npm) npm install --prefix "$folder" --no-audit --no-fund --no-package-lock "$@" ;;
  pip)
    python3 -m venv "$folder"
    "$folder/bin/pip" install --quiet "$@"
    ;;
  conda) micromamba create --yes --quiet --prefix "$folder" --channel conda-forge "$@" ;;
  esac
  echo "$*" >"$folder/installed"
)

# need PROGRAM DEBIAN-PACKAGE    prints its path
need() {
  command -v "$1" || { echo "$1 is missing (apt-get install $2)" >&2 && exit 1; }
}

# provide_clients    installs aimock, Claude Code, Codex, Gemini CLI and the MCP SDK
provide_clients() {
  provide npm target/tools/clients @copilotkit/aimock@1.44.0 @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 \
    @google/gemini-cli@0.72.0 @modelcontextprotocol/sdk@1.32.3 @modelcontextprotocol/client@2.6.0
}
