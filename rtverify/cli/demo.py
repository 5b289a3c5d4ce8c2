"""`demo`."""

import click

from rtverify.cli.output import note, say
from rtverify.errors import RtverifyError
from rtverify.verify.outcome import describe


@click.command()
def demo() -> None:
    """See a member accepted, and an impostor and a replay rejected.

    It needs no microphone, and leaves your site alone.

    \b
    Example:
      rtverify demo
    """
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
