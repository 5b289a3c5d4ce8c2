"""What putting one site in the place of another would do to who gets in."""

from typing import NamedTuple

import msgspec

from rtverify.common.names import name_key
from rtverify.errors import SiteError
from rtverify.store.cards import Card
from rtverify.store.home import Home
from rtverify.store.keys import Keys
from rtverify.store.loosening import differences, loosenings
from rtverify.store.roster import Person
from rtverify.store.settings import Settings, load_settings
from rtverify.store.store import Store


class Changes(msgspec.Struct):
    """`unknown` says why the present site cannot be read, if it cannot."""

    let_back_in: list[str]
    keys_let_back_in: list[str]
    lost: list[str]
    loosened: list[str]
    settings_changed: list[str]
    damaged: list[str]
    unknown: str | None = None


class _Contents(NamedTuple):
    """People and their cards by name, recordings by person, and keys' names by public half."""

    people: dict[str, Person]
    recordings: dict[str, set[int]]
    cards: dict[str, set[Card]]
    keys: dict[str, str]
    model: str | None = None
    tuning: str | None = None


def compare_sites(present: Home, saved: Home, damaged: list[str]) -> Changes:
    """`damaged` names the people in `saved` who could not be read."""
    then, unknown = _contents(saved), None
    try:
        now = _contents(present)
    except SiteError as error:
        now, unknown = _Contents({}, {}, {}, {}), str(error)
    settings_then = load_settings(saved)
    try:
        settings_now = load_settings(present)
    except SiteError:  # so the backup's are set against the defaults
        settings_now = Settings()
    loosened = loosenings(settings_then, settings_now)
    if now.model not in (None, then.model):
        loosened.append("its model is not the site's present one")
    if then.tuning != now.tuning:
        loosened.append("its tuning is not the site's present one, and may be laxer")
    loosened += [
        f"recordings of {person.name} that were erased would come back"
        for person in now.people.values()
        if then.recordings.get(person.id, set()) - now.recordings[person.id]
    ]
    loosened += [
        f"a card or a PIN that {person.name} no longer has would work again"
        for key, person in now.people.items()
        if then.cards.get(key, set()) - now.cards[key]
    ]
    gainers = [p for key, p in then.people.items() if p.has_access_beyond(now.people.get(key))]
    return Changes(
        let_back_in=[person.name for person in gainers],
        keys_let_back_in=[name for public, name in then.keys.items() if public not in now.keys],
        lost=[person.name for key, person in now.people.items() if key not in then.people],
        loosened=loosened,
        settings_changed=differences(settings_then, settings_now),
        damaged=damaged,
        unknown=unknown,
    )


def _contents(home: Home) -> _Contents:
    keys = {}
    if home.voices.exists() and home.keys.exists():
        with Keys(home) as listed:
            keys = {public: key.name for public, key in listed.clients().items()}
            keys |= {login.secret: login.by for login in listed.logins.all()}
    with Store(home) as store:
        people, model = store.roster.people() + store.roster.newcomers(), store.models.current
        recordings = {p.id: {r.id for r in store.recordings.enrolled(p.id)} for p in people}
        by_name = {name_key(person.name): person for person in people}
        cards = {key: set(store.cards.of(key)) for key in by_name}
        return _Contents(by_name, recordings, cards, keys, model, store.models.tuning(model))
