#!/usr/bin/env python3
"""A whole door controller: a card or a PIN, then a voice, then a relay. Needs gpiozero.

    door_controller.py CARDS.csv [--door front] [--pin 17] [--events E --requests R --key FILE]

CARDS.csv has rows of `number,name`. Numbers come on stdin, as USB card readers and keypads type
them. Run this on the secure side of the door.
"""

import argparse
import csv
import select
import sys
import time

from gpiozero import OutputDevice

from rtverify import Client, RtverifyError


class Controller:
    def __init__(self, client, door, relay, cards, show=print, open_seconds=4.0):
        self.client, self.door, self.relay, self.cards, self.show = client, door, relay, cards, show
        self.open_seconds, self.open_until = open_seconds, 0.0

    def present(self, number):
        """The display gives only the prompt and the result. A reason would coach an impostor."""
        self.relay.off()
        try:
            attempt = self.client.claim(self.cards[number], self.door, prompts=2)
            self.show(f"Say {' '.join(attempt.prompt)}" if attempt.prompt else "Speak now")
            decision = self.client.decision(  # of this attempt, fresh, and once
                attempt, on_prompt=lambda event: self.show(f"Again: {' '.join(event.prompt)}")
            )
            accepted = decision.accepted
        except (KeyError, RtverifyError) as error:
            print("unknown card" if isinstance(error, KeyError) else error, file=sys.stderr)
            accepted = False
        if accepted:
            self.open_until = time.monotonic() + self.open_seconds
            self.relay.on()
        self.show("Welcome" if accepted else "Not recognised")

    def idle(self, seconds):
        """Follow the heartbeat, and lock when it stops or the pulse is over."""
        self.client.receive(seconds)
        if not self.client.alive or time.monotonic() > self.open_until:
            self.relay.off()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cards")
    parser.add_argument("--pin", type=int, default=17)
    for option in ("--door", "--events", "--requests", "--key"):
        parser.add_argument(option)
    args = parser.parse_args()
    with open(args.cards, newline="", encoding="utf-8-sig") as file:  # noqa: PTH123
        cards = {
            row[0].strip(): row[1].strip()
            for row in csv.reader(file)
            if len(row) > 1 and row[0].strip()
        }
    with (
        Client(events=args.events, requests=args.requests, key=args.key) as client,
        OutputDevice(args.pin) as relay,
    ):
        controller = Controller(client, args.door, relay, cards)
        try:
            while True:
                controller.idle(0.1)
                if select.select([sys.stdin], [], [], 0)[0]:
                    if not (line := sys.stdin.buffer.raw.readline()):
                        break
                    controller.present(line.decode(errors="replace").strip())
        finally:
            relay.off()


if __name__ == "__main__":
    main()
