"""How one set of settings differs from another, and where it guards the doors less."""

from collections.abc import Iterator

import msgspec

from rtverify.common.names import name_key
from rtverify.store.door_settings import ControllerSettings, DoorSettings
from rtverify.store.settings import Settings, Web


def differences(new: Settings, old: Settings) -> list[str]:
    """The keys whose values differ. Never the values, of which one may be a password."""
    before, after = msgspec.structs.asdict(old), msgspec.structs.asdict(new)
    return [key for key in after if key != "version" and after[key] != before[key]]


def loosenings(new: Settings, old: Settings) -> list[str]:
    """Each way in which `new` may let in somebody whom `old` would not, or keep less of a log."""
    return [*_of_policy(new, old), *_of_doors(new, old)]


def _of_policy(new: Settings, old: Settings) -> Iterator[str]:
    new_odds, old_odds = new.bayes_odds, old.bayes_odds
    if new_odds is None and old_odds is None:
        if new.rate > old.rate:
            yield f"false_accept would be {new.rate:g}, and is now {old.rate:g}"
    elif new_odds is None:
        yield f"false_accept = {new.rate:g} would replace the prior and costs, and may be laxer"
    elif old_odds is None:
        yield "a prior and costs would replace false_accept, and may be laxer"
    elif new_odds < old_odds:
        yield "the prior and costs would give a laxer threshold"
    if new.keep_audio != old.keep_audio and new.keep_audio is not False and not old.keep_audio:
        yield "the audio of new enrolments may be kept"
    if new.learn and not old.learn:
        yield "doors may learn from accepts, and keep those answers"
    if new.log_days < old.log_days:
        yield f"log_days would be {new.log_days}, so older entries would be erased"
    if new.web not in (Web(), old.web):
        yield "the web pages would be served in another way"
    for key in ("events", "requests"):
        if getattr(new, key) not in (None, getattr(old, key)):
            yield f"{key} would also be served at {getattr(new, key)}"


def _of_doors(new: Settings, old: Settings) -> Iterator[str]:
    old_names = {name_key(name): name for name in old.doors}
    for name, door in new.doors.items():
        old_name = old_names.get(name_key(name))
        before = old.doors[old_name] if old_name else DoorSettings()
        if old_name is None:
            yield f"the door {name!r} would be served"
        elif (door.input, door.channel, door.trust) != (before.input, before.channel, before.trust):
            yield f"the door {name!r} would listen to another input"
        if not new.prompts_at(name) and (old_name is None or old.prompts_at(old_name)):
            yield f"the door {name!r} would have prompt = false, so a recording would open it"
        if door.anyone and not before.anyone:
            yield f"the door {name!r} would take anyone, so a voice alone would open it"
        if door.output not in (None, before.output):
            yield f"the door {name!r} would speak through another output, which may be a command"
        if door.controller not in (ControllerSettings(), before.controller):
            yield f"the door {name!r} would have another reader or lock, which may be a command"
        if door.speaker and door.speaker != before.speaker:
            yield f"the door {name!r} would have a standing claim for {door.speaker}"
