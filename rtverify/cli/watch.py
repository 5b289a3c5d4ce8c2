"""`watch`."""

import time
from pathlib import Path

import click

from rtverify.cli.claim import connection_options
from rtverify.cli.output import json_option, note, say, say_json
from rtverify.verify.outcome import describe


@click.command()
@connection_options
@json_option
def watch(events: str | None, key: Path | None, as_json: bool) -> None:
    """Show the daemon's events as they come, until Ctrl-C.

    \b
    Examples:
      rtverify watch
      rtverify watch --json | jq 'select(.topic == "decision")'
    """
    import msgspec

    from rtverify import protocol
    from rtverify.cli.evidence import gauge
    from rtverify.client import Client

    health: dict[str, str] = {}
    warned = False
    with Client(events=events, key=key) as client:
        while True:
            event = client.receive()
            if event is None:
                if not warned:
                    note("There is no heartbeat. Waiting for the daemon...")
                health.clear()
            elif as_json:
                say_json(
                    {
                        "topic": protocol.TOPICS[type(event)].decode(),
                        **msgspec.structs.asdict(event),
                    }
                )
            else:
                clock = time.strftime("%H:%M:%S", time.localtime(event.time))
                who = getattr(event, "speaker", "") or "anyone"
                if isinstance(event, protocol.AttemptEvent):
                    prompt = f", to say {event.prompt}" if event.prompt else ""
                    say(f"{clock} {event.door}: {who} is claimed{prompt}")
                elif isinstance(event, protocol.PromptEvent):
                    say(f"{clock} {event.door}: {who} is asked to say {event.prompt}")
                elif isinstance(event, protocol.ProgressEvent):
                    say(f"{clock} {event.door}: {gauge(event)}")
                elif isinstance(event, protocol.DecisionEvent):
                    said = describe(event.reason, event.llr, event.decided_at)
                    locked = ". The name is now locked" if event.locked else ""
                    say(f"{clock} {event.door}: {who}: {said}{locked}")
                elif isinstance(event, protocol.RefusalEvent):
                    say(f"{clock} {event.door}: {who}: refused ({event.error})")
                elif isinstance(event, protocol.StatusEvent):
                    for door in event.doors:
                        now = door.fault or (
                            "ready" if door.state in ("idle", "listening") else door.state
                        )
                        if health.get(door.door) != now:
                            health[door.door] = now
                            say(f"{clock} {door.door}: {now}")
            warned = event is None
