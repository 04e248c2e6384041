"""`edgeyolo doctor`."""

import json
from dataclasses import asdict

import typer

from edgeyolo.cli import options
from edgeyolo.cli.terminal import print_table, progress_bar


def command(as_json: options.Json = False) -> None:
    """Check this machine and install, then build and test the bundled model on the best back end."""
    from edgeyolo.cli.diagnosis import examine

    with progress_bar() as progress:
        findings = list(examine(progress))
    failed = any(finding.status == "failed" for finding in findings)
    if as_json:
        print(json.dumps({"ok": not failed, "checks": [asdict(finding) for finding in findings]}, indent=2))
    else:
        rows: list[tuple[str, str, str]] = []
        for finding in findings:
            rows.append((finding.check, finding.status, finding.detail))
            rows += [("", "", f"Fix: {finding.fix}")] if finding.fix else []
        print_table(("Check", "Result", "Detail"), rows)
    raise typer.Exit(int(failed))
