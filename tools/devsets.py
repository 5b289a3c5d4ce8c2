"""The dev tests, as the corpus's make_dev_sets.sh writes them, and as heard at made-up doors."""

from typing import NamedTuple

from doors import Door

from rtverify.enrolment.clips import read_clips
from rtverify.enrolment.enrol import enroll
from rtverify.evaluation.trials import read_trials
from rtverify.features.augmentation import Line
from rtverify.site.making import make_site
from rtverify.site.site import Site
from rtverify.store.home import Home
from rtverify.verify.model import Band

SITES = ("site-a", "site-b")
GUJARATI_SITES = ("site-c", "site-d")
VOICE_LABELS = ("target", "nontarget", "insider")
FITTED_CORPORA = ("books", "one-mic", "arabic")
"""Nothing is fitted to the others, nor to the harsh doors."""


class Test(NamedTuple):
    """The trials of `folder`, heard through `door` if there is one, and reported as `name`."""

    name: str
    folder: str
    corpus: str
    band: Band = Band.WIDE
    door: Door | None = None

    @property
    def sites(self):
        return GUJARATI_SITES if self.corpus == "gujarati" else SITES

    @property
    def is_fitted(self):
        return self.corpus in FITTED_CORPORA and self.name != HARSH

    @property
    def is_one_place(self):
        """Whether everybody enrolled in one room or on one microphone."""
        return bool(self.door) or self.folder not in ("same", "cross", "moved", "phone")

    @property
    def in_quiet(self):
        """The same speech, but not at a made-up door."""
        return self._replace(name=self.folder, door=None)

    @property
    def outsiders(self):
        """The test whose members are this one's guests from elsewhere."""
        folder, corpus = {
            "books": ("one-mic", "one-mic"),
            "one-mic": ("same", "books"),
            "calls": ("same", "books"),
            "arabic": ("one-mic", "one-mic") if self.door else ("visits-quiet", "gujarati"),
            "gujarati": ("visits-quiet", "arabic"),
        }[self.corpus]
        return Test(folder, folder, corpus, self.band)


def _given(folder, corpus):
    band = Band.TELEPHONE if folder in ("phone", "calls", "visits-phone") else Band.WIDE
    return Test(folder, folder, corpus, band)


def _at(name, folder, door):
    corpus = {"same": "books", "digits": "arabic", "visits-quiet": "gujarati"}.get(folder, folder)
    band = Band.TELEPHONE if door.line else Band.WIDE
    return Test(name, folder, corpus, band, door)


MADE_UP, HARSH = "made-up doors", "harsh doors"
_NOISE = "background/noise/"
TESTS = (
    *(_given(folder, "books") for folder in ("same", "cross", "door", "moved", "phone", "lobby")),
    _given("one-mic", "one-mic"),
    _given("calls", "calls"),
    _given("digits", "arabic"),
    _given("digits-door", "arabic"),
    *(
        _given(f"visits-{condition}", corpus)
        for condition in ("quiet", "door", "moved", "phone", "chatter", "lobby")
        for corpus in ("arabic", "gujarati")
    ),
    _at(MADE_UP, "same", Door(1, _NOISE + "rain.*", 6)),
    _at(MADE_UP, "same", Door(2, "hum", 12, clipped=0.03)),
    _at(MADE_UP, "same", Door(3, _NOISE + "washing*", 20, colour_db=8)),
    _at(MADE_UP, "one-mic", Door(4, _NOISE + "sea*", 7, clipped=0.01)),
    _at(MADE_UP, "one-mic", Door(5, "rumble", 13)),
    _at(MADE_UP, "one-mic", Door(6, _NOISE + "exercise*", 22, colour_db=8, clipped=0.03)),
    _at(MADE_UP, "digits", Door(7, _NOISE + "helicopter.*", 5)),
    _at(MADE_UP, "digits", Door(8, _NOISE + "rain.*", 11, clipped=0.02)),
    _at(MADE_UP, "digits", Door(9, "rumble", 20, colour_db=8)),
    _at(MADE_UP, "same", Door(10, _NOISE + "sea*", 12, clipped=0.01, line=Line())),
    _at(MADE_UP, "one-mic", Door(11, "rumble", 30, line=Line(150, 3700, 3))),
    _at(MADE_UP, "one-mic", Door(12, _NOISE + "rain.*", 10, clipped=0.02, line=Line())),
    _at(MADE_UP, "digits", Door(13, "hum", 28, line=Line(200, 3600, 5))),
    _at(MADE_UP, "digits", Door(14, _NOISE + "washing*", 10, colour_db=8, line=Line())),
    _at(HARSH, "same", Door(21, "dev/noise/running-tap.*", 3, colour_db=10, rooms=2)),
    _at(MADE_UP, "one-mic", Door(22, "background/books/1*/*/*.opus", 8, clipped=0.08)),
    _at(MADE_UP, "one-mic", Door(23, "hum", 25, line=Line(), hiss_db=35)),
    _at(HARSH, "visits-quiet", Door(24, "dev/noise/rain.*", 4, colour_db=10, clipped=0.05)),
    _at(HARSH, "visits-quiet", Door(25, "dev/noise/boiler.*", 6, rooms=2, line=Line(500, 2800))),
    _at(HARSH, "same", Door(26, "background/books/2*/*/*.opus", 10, colour_db=8, rooms=2)),
    _at(HARSH, "visits-quiet", Door(27, "background/books/3*/*/*.opus", 10, line=Line())),
    _at(HARSH, "one-mic", Door(28, "music", 8, clipped=0.1)),
    _at(HARSH, "one-mic", Door(29, "static", 18, colour_db=10, line=Line(), hiss_db=30)),
)

_DOORS = {test.door.seed: test.door for test in TESTS if test.door}
VISITS = (
    *(test for test in TESTS if test.name.startswith("visits")),
    *(
        _at(MADE_UP, "visits-quiet", _DOORS[seed])._replace(corpus="arabic")
        for seed in (2, 7, 8, 9, 10, 13, 14, 22)
    ),
    *(_at(HARSH, "visits-quiet", _DOORS[seed]) for seed in (24, 25, 26, 27, 29)),
)
"""The tests of whole visits."""


def voice_trials(dev, test, site):
    """The trials that test the voice, without their prompts."""
    trials = read_trials(dev / test / f"{site}.txt")
    return [trial._replace(prompt=None) for trial in trials if trial.label in VOICE_LABELS]


def members(dev, test, site):
    return sorted({trial.speaker for trial in read_trials(dev / test / f"{site}.txt")})


def enrolment(dev, test, name):
    folder = dev / test / "enroll" / name
    return folder if folder.is_dir() else folder.with_name(f"{name}.wav")


def enrol_site(folder, dev, test, site, model=None):
    make_site(Home.find(folder), file=model)
    opened = Site(folder)
    for name in members(dev, test, site):
        enroll(opened, name, read_clips([enrolment(dev, test, name)]), force=True)
    return opened


def show(header, *rows):
    """As a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
