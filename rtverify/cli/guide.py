"""The screen of a guided enrolment."""

import tempfile
from contextlib import ExitStack

from rich.console import Console
from rich.live import Live
from rich.text import Text

from rtverify.cli.evidence import verdict
from rtverify.enrolment.clips import Clip, analyse
from rtverify.enrolment.enrol import draft
from rtverify.enrolment.guided import Guide, borrowing
from rtverify.errors import AudioError, ClaimError
from rtverify.site.site import Site
from rtverify.store.home import Home
from rtverify.store.settings import load_settings

METER_WIDTH = 30
QUIETEST_DB = -60
LOUD_DB = -9


class TerminalScreen:
    def __init__(self, live: Live) -> None:
        self._live = live

    def ask(self, text: str) -> None:
        self._live.console.print(Text(text, "bold"))

    def tell(self, text: str) -> None:
        self._live.console.print(Text(text))

    def meter(self, level_db: float, done: float) -> None:
        filled = round(METER_WIDTH * min(1, max(0, 1 - level_db / QUIETEST_DB)))
        bar = Text("#" * filled, "red" if level_db > LOUD_DB else "green")
        self._live.update(
            Text.assemble("level [", bar, "." * (METER_WIDTH - filled), f"]  {done:4.0%} done"),
            refresh=True,
        )


def guide(
    name: str,
    door: str | None,
    source: str | None,
    *,
    guest: bool | None,
    replace: bool,
    force: bool,
) -> list[Clip]:
    """Record and try out an enrolment. Nothing is stored, so Ctrl-C leaves the site as it was."""
    with ExitStack() as stack:
        home = Home.find()
        root = (
            home.root
            if home.voices.exists()
            else stack.enter_context(tempfile.TemporaryDirectory())
        )
        site = stack.enter_context(Site(root, create=True, settings=load_settings(home)))
        device = stack.enter_context(borrowing(site, site.settings.door(door), source))
        live = stack.enter_context(
            Live(console=Console(stderr=True), auto_refresh=False, transient=True)
        )
        screen = TerminalScreen(live)
        session = Guide(site, device, screen)
        clips = session.record()
        new = draft(
            site, name, analyse(site.model, clips), guest=guest, replace=replace, force=force
        )
        if not new.person.guest:
            try:
                decision = session.try_out(new)
                screen.tell(
                    f"The trial: {verdict(decision.reason, decision.llr, decision.decided_at)}"
                )
                if not decision.accepted:
                    screen.tell(
                        "If that happens at the door too, enrol again: it adds to the voiceprint."
                    )
            except (AudioError, ClaimError) as error:
                screen.tell(f"There was no trial attempt: {error}")
        return clips
