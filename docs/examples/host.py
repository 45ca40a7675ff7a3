#!/usr/bin/env python3
"""A host for `wfx rpc`: runs a script with an agent of its own, and can kill and resume it.

host.py flow.js --kill-after 2    # stops once two calls have been answered
host.py flow.js                   # goes on, and asks its agent only for the rest
"""

import argparse
import itertools
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def agent(call: Json) -> Json:
    """Carries out one call. A real host asks its model here, and may answer calls in any order."""
    print(f"agent: {call['prompt']}", file=sys.stderr)
    return {"kind": "ok", "output": call["prompt"].upper(), "usage": {"outputTokens": 1}}


class Wfx:
    """A `wfx rpc` process."""

    def __init__(self) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(["wfx", "rpc"], stdin=pipe, stdout=pipe, encoding="utf-8")
        self.ids = itertools.count(1)

    def send(self, frame: Json) -> None:
        assert self.process.stdin
        print(json.dumps({"jsonrpc": "2.0", **frame}), file=self.process.stdin, flush=True)

    def request(self, method: str, params: Json) -> None:
        self.send({"id": next(self.ids), "method": method, "params": params})

    def frames(self) -> Iterator[Json]:
        assert self.process.stdout
        return map(json.loads, self.process.stdout)


def run(script: Path, kill_after: int | None) -> Json:
    """Runs the script to its end, and returns the params of `workflow/done`."""
    journal = script.with_suffix(".journal.jsonl")
    kept = [json.loads(line) for line in journal.read_text().splitlines()] if journal.exists() else []
    source = script.read_text(encoding="utf-8")
    wfx = Wfx()
    wfx.request("workflow/start", {"runId": script.stem, "cwd": str(Path.cwd()), "script": source, "resume": kept})
    answered = itertools.count()
    # Of two entries with one `seq` the later counts, so the file is only ever added to.
    with wfx.process, journal.open("a") as entries:
        for frame in wfx.frames():
            match frame:
                case {"method": "agent/run", "id": request, "params": call}:
                    count = next(answered)
                    if kill_after is None or count < kill_after:
                        wfx.send({"id": request, "result": agent(call)})
                    elif count == kill_after:
                        wfx.request("workflow/kill", {})
                case {"method": "journal/append", "params": {"entry": entry}}:
                    print(json.dumps(entry), file=entries, flush=True)
                case {"method": "workflow/done", "params": dict(done)}:
                    return done
                case {"error": {"message": message}}:
                    sys.exit(f"wfx refused: {message}")
    sys.exit("wfx ended without a word")


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a workflow over `wfx rpc`.")
    parser.add_argument("script", type=Path)
    parser.add_argument("--kill-after", type=int, metavar="CALLS")
    options = parser.parse_args()
    print(json.dumps(run(options.script, options.kill_after)))


if __name__ == "__main__":
    main()
