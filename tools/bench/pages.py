"""How long the web pages take to load in Chromium. With PICTURES set, each is saved there too."""

import itertools
import os
import random
import time
from pathlib import Path

import numpy as np

from rtverify import Site
from rtverify.store.audit import Audit, Entry
from rtverify.store.home import Home
from rtverify.store.lockout import Lockouts
from tests.pages import WebServer, chromium, open_page, sign_in

PATHS = (
    "/",
    "/members",
    "/members?search=m99",
    "/member?name=m0",
    "/member/remove?name=m0",
    "/log",
    "/log?text=nothing+like+it",
    "/admissions",
)
LOOKS = {"phone": (375, "dark"), "desktop": (1280, "light")}
REASONS = ["match"] * 12 + ["wrong_voice", "undecided", "wrong_digits", "no_speech"]


def fill_log(home, count):
    chance, now = random.Random(0), time.time()
    with Audit(Home(home)) as audit, audit.database.transaction(write=True):
        for at in range(count):
            reason, when = chance.choice(REASONS), now - 80 * 86_400 * (1 - at / count)
            who = chance.choice(["front", "workshop"]), str(at), f"m{chance.randrange(999)}"
            verdict = "accept" if reason == "match" else "reject"
            audit.add(Entry(when, *who, verdict, reason, True, chance.gauss(5, 4), 3.0))
        Lockouts(audit).count("speaker", "m7", now, 9)


def load_times(home, label, paths):
    """The median of five loads of each, in milliseconds."""
    times, problems = {}, []
    with WebServer(home) as web, chromium() as browser:
        for (look, (width, scheme)), path in itertools.product(LOOKS.items(), paths):
            if path == paths[0]:
                size = {"width": width, "height": 800}
                page = open_page(browser, web.url, problems, viewport=size, color_scheme=scheme)
                sign_in(page)
            loads = []
            for _ in range(5):
                assert page.goto(web.url + path).ok, path
                loads.append(
                    page.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart")
                )
            times[path] = max(times.get(path, 0), np.median(loads))
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path
            if folder := os.environ.get("PICTURES"):
                page.screenshot(path=Path(folder, f"{label}-{look}-{paths.index(path)}.png"))
    assert not problems, problems
    return times


def pages(stage):
    Site(empty := stage.folder / "empty", create=True).close()
    (large := stage.copy("gmm", 1000)).joinpath("settings.toml").write_text(
        "[doors.front]\n[doors.workshop]\n"
    )
    fill_log(large, 100_000)
    for what, times in (
        ("an empty site", load_times(empty, "empty", [p for p in PATHS if "m0" not in p])),
        ("1,000 members and 100,000 entries", load_times(large, "large", PATHS)),
    ):
        slowest = max(times, key=times.get)
        yield (
            f"The operator's pages in Chromium, with {what}",
            f"median {np.median(list(times.values())):.0f} ms; the slowest, `{slowest}`,"
            f" {times[slowest]:.0f} ms",
        )
