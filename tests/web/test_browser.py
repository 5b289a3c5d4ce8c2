"""In headless Chromium, whose microphone hears real speech."""

import json
import time

import numpy as np
import pytest
from playwright.sync_api import expect

from rtverify import Site, enroll
from tests.pages import WebServer, chromium, follow_enrolment, open_page, sign_in
from tests.rig import until
from tests.speech import counters, hiss, real_answer, real_enrolment

NAME, PIN = "Zoë <b>O'Neil</b>/..", "918273"
PHONE = {"viewport": {"width": 375, "height": 700}}


def visit(kiosk, sound, speaker):
    """Enter the PIN, and answer after each beep. Returns all that the kiosk displayed."""
    kiosk.evaluate("() => { window.sayings = [] }")
    kiosk.keyboard.type(PIN + "\n")
    while True:
        kiosk.wait_for_function("() => sayings.length", timeout=60_000)
        message, digits = (kiosk.locator(f"#{part}").inner_text() for part in ("message", "digits"))
        kiosk.wait_for_function("() => sayings[0].isOver")
        kiosk.evaluate("() => sayings.shift()")
        if not digits:
            return message
        sound.play(np.append(hiss(0.4), real_answer(speaker, digits.split(), 5)))


WATCH_SAYINGS = """
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function () {
  sayings.push(this);
  this.onended = () => (this.isOver = true);
  start.call(this);
};
"""


@pytest.mark.timeout(420)
def test_from_an_invitation_to_a_kiosks_accept_and_a_removal(empty_home, sound, serve, run):
    member, stranger, problems = counters()[4], counters()[11], []
    with Site(create=True) as site:
        for name in [name for name in counters()[:8] if name != member]:
            enroll(site, name, real_enrolment(name))
    (empty_home / "settings.toml").write_text('[doors.front]\ninput = "kiosk"\n')
    sound.play(hiss(420, 1e-4))
    daemon = serve()
    with WebServer(empty_home) as web, chromium(sound) as browser:
        operator = open_page(browser, web.url, problems)
        sign_in(operator)
        expect(operator.get_by_text("page is not open")).to_be_visible()
        operator.get_by_role("link", name="Members").click()
        operator.get_by_label("Invite somebody new").fill(NAME)
        operator.keyboard.press("Enter")
        link = operator.get_by_label("Link", exact=True).input_value()
        operator.get_by_role("link", name="Set their card").click()
        operator.get_by_label("PIN").fill(PIN)
        operator.get_by_role("button", name="Save").click()

        phone = open_page(browser, link, problems, **PHONE)
        expect(phone.get_by_role("heading", level=1)).to_have_text(f"Hello, {NAME}")
        talk = np.concatenate([real_answer(member, "3141592687", take) for take in (7, 8, 9, 6)])
        questions = follow_enrolment(
            phone, sound, talk, lambda digits, n: real_answer(member, digits, n % 5)
        )
        assert "12 of 30. Say:" in questions and questions[-1].startswith("A trial")
        assert len(questions) <= 1 + 30 + 1 + 1, questions  # "enough", a retake and the trial
        phone.get_by_role("button", name="Send").click()
        expect(phone.get_by_text("once you have been approved")).to_be_visible()
        assert phone.reload().status == 404

        kiosk = open_page(browser, run("logins", "add", "tablet", "--kiosk").stdout, problems)
        kiosk.evaluate(f"() => {{ {WATCH_SAYINGS} }}")
        kiosk.get_by_role("button", name="Start this door").click()
        daemon.door(lambda door: door["state"] == "idle")
        assert visit(kiosk, sound, member) == "Not recognised"
        assert daemon.next("refusal")["error"] == "not_allowed"

        operator.get_by_role("link", name="Members").click()
        operator.get_by_role("button", name="Approve").click()
        expect(operator.get_by_text(f"Approved {NAME}.")).to_be_visible(timeout=30_000)
        operator.get_by_role("link", name="Doors").click()
        assert visit(kiosk, sound, stranger) == "Not recognised"
        assert daemon.next("decision")["reason"] not in (
            "input_failed",
            "output_failed",
            "no_speech",
        )
        assert visit(kiosk, sound, member) == "Welcome"
        assert daemon.next("decision")["by"] == "token tablet"
        expect(operator.locator(".story")).to_have_text(f"{NAME} was accepted.")
        expect(operator.locator(".figure")).to_contain_text("LLR")

        operator.get_by_role("link", name="Members").click()
        operator.get_by_role("link", name=NAME).click()
        operator.get_by_role("link", name="Remove…").click()
        assert NAME in run("members").stdout
        operator.get_by_role("button", name="Remove for good").click()
        until(lambda: NAME not in run("members").stdout)
        time.sleep(0.5)
        assert visit(kiosk, sound, member) == "Not recognised"
        assert daemon.next("refusal")["error"] == "unknown_card"
    assert problems == []
    changes = map(
        json.loads,
        run("log", "--json", "--decision", "change", "--speaker", NAME).stdout.splitlines(),
    )
    assert [(change["reason"], change["by"]) for change in changes] == [
        *((what, "sam (web)") for what in ("listed", "invited", "cards_set", "limits_set")),
        ("consented", f"{NAME} (invitation)"),
        ("enrolled", "sam (web)"),
        ("removed", "sam (web)"),
    ]
