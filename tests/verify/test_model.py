"""A model file holds every number that shapes a score."""

import dataclasses

import msgspec
import numpy as np
import pytest

from rtverify import read_clips
from rtverify.enrolment.clips import gather
from rtverify.numeric.arrays import unpack
from rtverify.site.recorded import speech_in
from rtverify.verify import format_1
from rtverify.verify.checks.digit_search import DigitSearch
from rtverify.verify.checks.templates import DigitTemplates
from rtverify.verify.gallery import Gallery
from rtverify.verify.model import KNOWN_NETWORKS, SHIPPED, Band, Header, Model, ModelFile
from rtverify.verify.pipeline import FeaturePipeline
from rtverify.verify.voice import Voice
from tests.speech import CLIPS, say_digits


def names(fields, prefix=""):
    for key, value in fields.items():
        yield from names(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key]


@pytest.mark.parametrize("path", [SHIPPED, *KNOWN_NETWORKS], ids=lambda path: path.name)
@pytest.mark.parametrize("header", ["header", "telephone_header"])
def test_no_number_is_left_to_a_default_in_the_code(path, header):
    stored = msgspec.json.decode(unpack(path.read_bytes(), "")[header].tobytes())
    every = set(names(msgspec.to_builtins(msgspec.convert(stored, Header))))
    assert set(names(stored)) == every

    first_calibration = dict.fromkeys(
        [
            "spread",
            "power",
            "least_own",
            "trust",
            "haste",
            "small_haste",
            "lower",
            "patience",
        ],
        0,
    )
    first_calibration |= {
        "weights": [0] * 6,
        "uppers": [[0]],
        "least_seconds": 1,
        "least_others": 0,
    }
    first = {"format": 1, "engine": "gmm", "cepstra": 20, "credits": ""}
    upgraded = format_1.upgrade_header(first | {"calibration": first_calibration})
    assert upgraded["calibration"]["answers"] is None
    assert set(names(upgraded)) >= {name for name in every if ".answers." not in name}


@pytest.fixture(scope="module")
def outcome():
    clips = gather(read_clips([CLIPS / "member/digits"])).clips[::3]

    def outcome(model):
        model = ModelFile(model.to_bytes(), "").model()
        speech, prompt = speech_in(model, clips)[Band.WIDE], model.parameters.prompt
        voiceprint = Gallery(model.engine, {}).voiceprint("", Voice.of(model, speech.segments))
        pipeline = FeaturePipeline.of(model, say_digits("member", "47291"))
        (utterance := pipeline.utterance()).state(pipeline.steps)
        search = DigitSearch(DigitTemplates.from_takes(speech.takes, prompt), "47291", prompt)
        search.add(utterance.frames())
        evidence = utterance.accumulator(150).scorer(voiceprint.hypotheses)(150)
        return np.array([*evidence[:3], *search.margins, search.shortfall(prompt.other_margin)])

    return outcome


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        ("engine", "relevance", 16.0),
        ("engine", "nap_power", 0.4),
        ("engine", "spread_emphasis", 9.0),
        ("engine", "cmn_prior_frames", 10.0),
        ("engine", "top_c", 1),
        ("foreground", "talk_near_db", 6.0),
        ("enrolment", "noisy_copies", 0),
        ("prompt", "filler_cost", 0.1),
        ("prompt", "other_margin", -99.0),
    ],
)
def test_the_files_numbers_are_the_ones_that_are_used(outcome, part, name, value):
    model, replace = Model.load(), msgspec.structs.replace
    changed = replace(getattr(model.parameters, part), **{name: value})
    other = dataclasses.replace(model, parameters=replace(model.parameters, **{part: changed}))
    assert not np.allclose(outcome(other), outcome(model))
