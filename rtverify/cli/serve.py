"""`serve`."""

import click

from rtverify.cli.output import log_to_stderr
from rtverify.store.home import Home
from rtverify.store.settings import load_settings


@click.command()
@click.option(
    "--input",
    "source",
    metavar="DEVICE | URL | FILE | -",
    help="A microphone's name, an RTSP or HTTP stream, a recording, or a pipe of WAV or raw 16-bit"
    " mono at 16 kHz.",
)
@click.option("--door", help="Serve only this door of the settings.")
@click.option(
    "--speaker", metavar="NAME", help="A standing claim: test each utterance. Needs --no-prompt."
)
@click.option(
    "--no-prompt", is_flag=True, help="Ask for no digits. A recording then opens the door."
)
@click.option(
    "--events", metavar="ENDPOINT", help="Also publish here: ipc://PATH or tcp://ADDRESS:PORT."
)
@click.option("--requests", metavar="ENDPOINT", help="Also take claims here.")
def serve(
    source: str | None,
    door: str | None,
    speaker: str | None,
    no_prompt: bool,
    events: str | None,
    requests: str | None,
) -> None:
    """Run the daemon: take claims, listen, and publish decisions.

    Options override the site's settings.toml. It exits with 0 at the end of a file or of stdin.

    \b
    Examples:
      rtverify serve
      rtverify serve --input "USB Audio"
      rtverify serve --input visit.wav --speaker alice --no-prompt
    """
    from rtverify.daemon import server
    from rtverify.site.site import Site

    log_to_stderr()
    settings = load_settings(Home.find()).overridden(
        door=door,
        input_=source,
        speaker=speaker,
        no_prompt=no_prompt,
        events=events,
        requests=requests,
    )
    with Site(settings=settings) as site:
        server.serve(site)
