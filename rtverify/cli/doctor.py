"""`doctor`."""

import sys

import click

from rtverify.cli.output import ERROR, json_option, say, say_json


@click.command()
@click.option(
    "--input", "source", metavar="DEVICE | FILE", help="Check this in place of the doors' inputs."
)
@json_option
def doctor(source: str | None, as_json: bool) -> None:
    """Check the microphone, site, sockets and broker, and say what to fix.

    Exits with 2 if it finds a fault.

    \b
    Example:
      rtverify doctor --input "USB Audio"
    """
    from rtverify.apps.doctor import examine
    from rtverify.store.home import Home

    findings = []
    for finding in examine(Home.find(), source):
        findings.append(finding)
        if not as_json:
            say(f"{finding.status:8} {finding.check}: {finding.message}")
    if as_json:
        say_json(findings)
    if any(finding.status == "fault" for finding in findings):
        sys.exit(ERROR)
