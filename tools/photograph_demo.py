#!/usr/bin/env python3
"""Go through `rtverify demo --web` in Chromium with real speech, time it, and make docs/web.png.

python -m tools.photograph_demo
"""

import io
import subprocess
import time
from pathlib import Path

import numpy as np
from PIL import Image

from tests.pages import chromium, follow_enrolment, open_page, sign_in
from tests.rig import RTVERIFY, SoundServer
from tests.speech import counters, hiss, real_answer

HEIGHT, GAP = 600, 16
PHONE = {"viewport": {"width": 340, "height": HEIGHT}}


def walk(sound, link, watching):
    speaker, pictures, problems = counters()[4], [], []
    with chromium(sound) as browser:
        phone = open_page(browser, link, problems, **PHONE)

        def on_question(text):
            if text.startswith("12 of"):
                pictures.append(phone.screenshot())

        talk = np.concatenate([real_answer(speaker, "3141592687", take) for take in (7, 8, 9, 6)])
        began = time.monotonic()
        questions = follow_enrolment(
            phone, sound, talk, lambda digits, n: real_answer(speaker, digits, n % 5), on_question
        )
        phone.get_by_role("button", name="Send").click()
        print(
            f"{time.monotonic() - began:.0f} s, {sum('Once more' in q for q in questions)} retakes"
        )
        phone.get_by_role("link", name="Try the door").click()
        phone.get_by_role("button", name="Start this door").click()
        desk = {"viewport": {"width": 520, "height": HEIGHT}}
        operator = open_page(browser, watching[4], problems, **desk)
        sign_in(operator, watching[6].rstrip(","), watching[-1])
        operator.get_by_text("ready").wait_for()
        phone.get_by_role("button", name="Let me in").click()
        phone.get_by_text("Say these digits").wait_for()
        pictures.append(phone.screenshot())
        time.sleep(6)
        sound.play(real_answer(speaker, phone.locator("#digits").inner_text().split()))
        phone.get_by_text("Welcome").wait_for()
        pictures.append(operator.screenshot())
    assert not problems, problems
    return [Image.open(io.BytesIO(picture)) for picture in pictures]


def main():
    command = [*RTVERIFY, "demo", "--web"]
    with (
        SoundServer() as sound,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo,
    ):
        try:
            link, watching = demo.stdout.readline().split()[-1], demo.stdout.readline().split()
            sound.play(hiss(300, 1e-4))
            pictures = walk(sound, link, watching)
        finally:
            demo.terminate()
    lefts = np.cumsum([GAP, *(picture.width + GAP for picture in pictures)])
    whole = Image.new("RGB", (lefts[-1], HEIGHT + 2 * GAP), "#59626f")
    for left, picture in zip(lefts, pictures, strict=False):
        whole.paste(picture, (left, GAP))
    whole.quantize(128).save(Path(__file__).parents[1] / "docs/web.png", optimize=True)


if __name__ == "__main__":
    main()
