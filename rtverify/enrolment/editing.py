"""Taking recordings away from somebody who stays enrolled."""

from rtverify.enrolment.enrol import REFINEMENT_DROPPED, Enrolled
from rtverify.errors import EnrolmentError
from rtverify.site import recorded
from rtverify.site.learning import unlearn
from rtverify.site.site import Site
from rtverify.store.changes import record_change
from rtverify.store.roster import Person
from rtverify.verify.derived import LEAST_SPEECH_SECONDS, Derived
from rtverify.verify.speech import fullest


def drop_recordings(site: Site, name: str, ids: list[int]) -> Enrolled:
    """Erase some of a person's recordings, and make their voiceprint again from the rest."""
    store = site.store
    with store.transaction(write=True):
        before = site.roster.get(name)
        theirs = {recording.id: recording for recording in store.recordings.of(before.id)}
        if unknown := set(ids) - set(theirs):
            raise EnrolmentError(
                f"{before.name} has no recording {min(unknown)}: see rtverify members show"
            )
        warnings = [REFINEMENT_DROPPED] if store.cache.drop_refinement() else []
        for id_ in ids:
            store.recordings.drop(before.id, theirs[id_])
        store.cache.forget(before.id)
        after = _make_again(site, before)
        if after.digits < before.digits:
            warnings.append(f"{after.name} now lacks a digit, so cannot answer a prompt.")
        detail = ", ".join(map(str, ids))
        record_change(site.home, "recordings_dropped", person=after.name, detail=detail)
    return Enrolled(after, warnings)


def erase_audio(site: Site, name: str) -> int:
    """Keep only a person's features, as if audio had never been kept. Returns how much went.

    What doors have learnt goes altogether.
    """
    store = site.store
    with store.transaction(write=True):
        person = site.roster.get(name)
        model = site.backend(person.model).model
        erased = unlearn(site, person, None)
        for enrolment in recorded.load(store, person):
            if enrolment.has_audio:
                features = recorded.as_features(
                    enrolment.recordings[0], model, enrolment.speech(model)
                )
                for recording in enrolment.recordings:
                    store.recordings.drop(person.id, recording)
                store.recordings.add(person.id, *features)
                erased += len(enrolment.recordings)
        if erased:
            _make_again(site, person)
            record_change(site.home, "audio_erased", person=person.name, shuts_out=True)
    return erased


def _make_again(site: Site, person: Person) -> Person:
    voices = site.backend(person.model).voices
    speech = voices.speech(person)
    if (seconds := fullest(speech).seconds) < LEAST_SPEECH_SECONDS:
        raise EnrolmentError(
            f"that would leave {seconds:.1f} s of speech, and a voiceprint needs"
            f" {LEAST_SPEECH_SECONDS:.0f} s: enrol {person.name} again first, or remove them"
        )
    derived = Derived.of(voices.model, speech)
    voices.save(person, derived)
    site.roster.save(person := voices.described(person, derived))
    return person
