"""`demo`."""

import sys

import click

from rtverify.cli.output import note, say
from rtverify.cli.web import prepare_to_serve
from rtverify.errors import RtverifyError
from rtverify.verify.outcome import describe


@click.command()
@click.option(
    "--web", "in_browser", is_flag=True, help="Enrol your own voice in a browser, and try it."
)
def demo(in_browser: bool) -> None:
    """See a member accepted, and an impostor and a replay rejected.

    It needs no microphone, and leaves your site alone.

    \b
    Examples:
      rtverify demo
      rtverify demo --web
    """
    if in_browser:
        _in_browser()
    else:
        _in_terminal()


def _in_browser() -> None:
    prepare_to_serve()
    note("Making a temporary site. The first run compiles.")
    from rtverify.web.demo import FALSE_ACCEPT, OPERATOR, demo_site
    from rtverify.web.server import serve

    with demo_site() as (house, link, password):
        say(f"Enrol your voice at {link}")
        say(f"Watch the door at {house.address.url} as {OPERATOR}, with the password {password}")
        note(f"Its false-accept rate is {FALSE_ACCEPT:.0%}. Ctrl-C erases it all.")
        sys.stdout.flush()
        serve(house)


def _in_terminal() -> None:
    note(
        "Enrolling a voice into a temporary site, and starting the daemon. The first run compiles."
    )
    from rtverify.apps.demo import MEMBER, door, say_digits
    from rtverify.cli.evidence import gauge

    with door() as (client, speaker):
        say("The voices are synthetic. This is what a subscriber to the daemon sees.")
        recorded, outcomes = "", []
        for voice, replay, story in (
            (MEMBER, False, "The member says the prompt."),
            ("impostor", False, "An impostor claims to be the member, and says the prompt."),
            (MEMBER, True, "Somebody plays a recording of the member's first attempt."),
        ):
            attempt = client.claim(MEMBER)
            prompt = attempt.prompt or ""
            recorded = recorded or prompt
            said = recorded if replay else prompt
            say(f"\n{story}\nPrompt: {' '.join(prompt)}    Said: {' '.join(said)}")
            speaker.play(say_digits(voice, said))
            decision = client.decision(attempt, lambda event: say(gauge(event)))
            speaker.hush()
            say(describe(decision.reason, decision.llr, decision.decided_at))
            outcomes.append(decision.accepted)
    if outcomes != [True, False, False]:
        raise RtverifyError("the demo should give one accept and then two rejects")
