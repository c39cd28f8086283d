#!/usr/bin/env python3
"""Checks and dry-runs every DOT pipeline of a corpus, and checks that its invalid ones are refused.

Usage: dot-corpus.py BINARY CORPUS_DIR, where CORPUS_DIR holds `dot/` and `dot-invalid/`. No step runs.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

LEAST_SHARE = 0.97
# A dry run that does not reach an exit must end at one of the language's limits.
LIMITS = {"budget.exceeded", "dot.visit_limit"}
# Faults of a pipeline's own. Any other error must be an `unsupported.` one.
FAULTS = {
    "dot.unresolved_file_ref",
    "dot.start_node",
    "dot.terminal_node",
    "dot.dead_end",
    "dot.command_requires_script",
    "dot.backend_valid",
}
# By a part of its path, each invalid pipeline's cause; None where it breaks only its own engine's rules.
CAUSES: dict[str, str | None] = {
    "cycle.dot": None,
    "has_errors.dot": None,
    "edge_only_node": "dot.edge_target_exists",
    "missing_dependency": "dot.unresolved_file_ref",
    "test/invalid.fabro": "dot.start_node",
    "01-missing-start": "dot.start_node",
    "02-missing-exit": "dot.terminal_node",
    "03-orphan-node": "dot.reachability",
    "04-dead-end": "dot.dead_end",
    "05-no-path-to-exit": "dot.dead_end",
    "06-start-incoming": "dot.start_no_incoming",
    "07-exit-outgoing": "dot.exit_no_outgoing",
    "12-multiple-exits": None,
}

Report = dict[str, Any]


class Program:
    """The binary, on an embedded store of its own and with no settings of the user's."""

    def __init__(self, binary: Path, home: str) -> None:
        self.binary = binary
        self.env = {"PATH": os.environ["PATH"], "HOME": home, "SLACKWATER_HOME": f"{home}/store"}

    def __call__(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        command = [self.binary, *arguments]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=600, check=False)

    def check(self, folder: Path) -> list[Report]:
        files = sorted(path for path in folder.rglob("*") if path.suffix in (".dot", ".fabro") and path.is_file())
        checked = self("check", "--json", *files)
        reports = [json.loads(line) for line in checked.stdout.splitlines()]
        if not files or len(reports) != len(files):
            sys.exit(f"`check` reported on {len(reports)} of the {len(files)} files in {folder}\n{checked.stderr}")
        return reports

    def dry_run(self, report: Report) -> str:
        """`exit`, a limit's code, or what went wrong."""
        messages = " ".join(diagnostic["message"] for diagnostic in report["diagnostics"])
        unbound = set(re.findall(r"`(?:inputs|vars)\.(\S+)` has no value", messages))
        ran = self("run", report["file"], "--dry-run", "--json", *(f"--input={name}=1" for name in unbound))
        if ran.returncode not in (0, 1):
            return f"exit code {ran.returncode}: {ran.stderr[-500:]}"
        run = json.loads(ran.stdout)
        if self("verify", run["id"]).returncode != 0:
            return "its log does not verify"
        if run["status"] == "success":
            return "exit"
        code: str = run["error"]["code"]
        return code if code in LIMITS else f"{code}: {run['error']['message']}"


def errors(report: Report) -> set[str]:
    return {diagnostic["code"] for diagnostic in report["diagnostics"] if diagnostic["severity"] == "error"}


def judge_valid(program: Program, corpus: Path) -> list[tuple[str, str | None]]:
    reports = program.check(corpus / "dot")
    passing = [report for report in reports if report["ok"]]
    share = len(passing) / len(reports)
    print(f"check: {len(passing)} of {len(reports)} pipelines pass ({share:.1%})")
    verdicts = [("the share that passes", None if share >= LEAST_SHARE else f"under {LEAST_SHARE:.0%}")]
    for report in (report for report in reports if not report["ok"]):
        print(f"  {Path(report['file']).relative_to(corpus)}: {', '.join(sorted(errors(report)))}")
        unexplained = {code for code in errors(report) - FAULTS if not code.startswith("unsupported.")}
        verdicts.append((report["file"], f"refused with {unexplained}" if unexplained else None))
    with ThreadPoolExecutor(2) as pool:
        endings = list(pool.map(program.dry_run, passing))
    counts = Counter(endings)
    print(f"dry run: {counts['exit']} reach an exit, {sum(counts[code] for code in LIMITS)} end at a visit limit")
    for report, ending in zip(passing, endings, strict=True):
        verdicts.append((report["file"], None if ending == "exit" or ending in LIMITS else ending))
    return verdicts


def judge_invalid(program: Program, corpus: Path) -> list[tuple[str, str | None]]:
    reports = program.check(corpus / "dot-invalid")
    refused = sum(not report["ok"] for report in reports)
    print(f"invalid: {refused} of {len(reports)} are refused, and the others break only their own engine's rules")
    verdicts = []
    for report in reports:
        cause = next((cause for part, cause in CAUSES.items() if part in report["file"]), "a cause listed in CAUSES")
        is_right = report["ok"] if cause is None else cause in errors(report)
        verdicts.append((report["file"], None if is_right else f"expected {cause}, not {errors(report)}"))
    return verdicts


def main() -> int:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    binary, corpus = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as home:
        program = Program(binary, home)
        verdicts = judge_valid(program, corpus) + judge_invalid(program, corpus)
    failures = [(name, fault) for name, fault in verdicts if fault]
    for name, fault in failures:
        print(f"FAIL {name}: {fault}")
    print(f"{len(verdicts) - len(failures)} passed, {len(failures)} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
