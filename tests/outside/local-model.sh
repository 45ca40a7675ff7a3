#!/bin/sh
# Runs wfx against a real model under Ollama: through `api` with a tool and a schema, through `command:`, and
# then replays both runs with the server gone. Needs micromamba and Python 3, and downloads 6.2 GB once.
#
# usage: local-model.sh WFX     run the check with this binary
#        local-model.sh serve   only serve the model, as `smol` at 127.0.0.1:$WFX_MODEL_PORT
set -eu

here=$(cd "$(dirname "$0")" && pwd)
store=${WFX_MODEL_DIR:-$here/../../target/tools/model}
port=${WFX_MODEL_PORT:-18081}
mode=${1:?usage: local-model.sh WFX | serve}

mkdir -p "$store"
[ -x "$store/ollama/bin/ollama" ] || micromamba create -q -y -p "$store/ollama" -c conda-forge 'ollama=*=cpu*'
if [ ! -f "$store/smol.gguf" ]; then
  python3 -m venv "$store/venv"
  "$store/venv/bin/pip" install -q gguf==0.19.0 huggingface_hub ml_dtypes safetensors sentencepiece
  "$store/venv/bin/python" "$here/local-model.py" "$store/partial.gguf"
  mv "$store/partial.gguf" "$store/smol.gguf"
  rm -r "$store/weights"
fi

work=$(mktemp -d)
export OLLAMA_HOST="127.0.0.1:$port"
ollama() { HOME="$store" "$store/ollama/bin/ollama" "$@"; }
HOME="$store" OLLAMA_NO_CLOUD=1 OLLAMA_KEEP_ALIVE=1h "$store/ollama/bin/ollama" serve >"$store/server.log" 2>&1 &
server=$!
trap 'kill "$server" 2>/dev/null || true; rm -rf "$work"' EXIT
until ollama list >/dev/null 2>&1; do
  kill -0 "$server" || { cat "$store/server.log"; exit 1; }
  sleep 1
done
printf 'FROM %s\nPARAMETER temperature 0.3\nPARAMETER seed 1\nTEMPLATE """%s\n"""\n' "$store/smol.gguf" "$(cat "$here/local-model.template")" \
  >"$work/Modelfile"
ollama create smol -f "$work/Modelfile" >/dev/null 2>&1
if [ "$mode" = serve ]; then
  wait "$server"
  exit
fi

binary=$(cd "$(dirname "$mode")" && pwd)/$(basename "$mode")
mkdir "$work/home" "$work/project"
cd "$work/project"
wfx() { env -i PATH="$PATH" HOME="$work/home" OLLAMA_HOST="$OLLAMA_HOST" OPENAI_BASE_URL="http://127.0.0.1:$port/v1" "$binary" "$@"; }
expect() { tee /dev/stderr | tr -d ' \n' | grep -q "$1" || { echo "FAILED: expected $1" >&2; exit 1; }; }

echo 'The harbour has 417 boats.' >notes.txt
cat >read.js <<'SCRIPT'
const schema = { type: 'object', properties: { boats: { type: 'integer' } }, required: ['boats'] }
const task = 'Use the Read tool on the file notes.txt. How many boats does the harbour have?'
return await agent(task, { schema, allowedTools: ['Read'], maxTokens: 200 })
SCRIPT
wfx exec read.js --agent api --model ollama/smol --runs-dir "$work/api" | expect '{"boats":417}'

cat >ask.py <<'SCRIPT'
import json, os, sys, urllib.request
body = json.dumps({"model": "smol", "messages": [{"role": "user", "content": sys.stdin.read()}], "max_tokens": 30}).encode()
with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as reply:
    print(json.load(reply)["choices"][0]["message"]["content"])
SCRIPT
echo "return await agent('What is the capital of France? Answer in one word.')" >ask.js
wfx exec ask.js --agent 'command:python3 ask.py' --runs-dir "$work/command" | expect Paris

kill "$server"
wait "$server" || true
wfx replay latest --runs-dir "$work/api"
wfx replay latest --runs-dir "$work/command"
echo 'A real model answered through api and command:, and both runs replay.'
