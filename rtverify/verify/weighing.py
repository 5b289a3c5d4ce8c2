"""The evidence in the digits of one answer, or of two together."""

import numpy as np

from rtverify.verify.engines import Evidence
from rtverify.verify.gallery import Voiceprint
from rtverify.verify.utterance import Excerpt
from rtverify.verify.words import Words, word_scores

SHORTEST_PART_FRAMES = 20


def weigh(voiceprint: Voiceprint, speech: Excerpt) -> Evidence:
    """Whatever its words."""
    return speech.accumulator.scorer(voiceprint.hypotheses)(len(speech.features))


def weigh_answers(voiceprint: Voiceprint, speech: Excerpt, words: Words, answers: int) -> Evidence:
    """`speech` is these `words`, from so many `answers`."""
    engine, vectors = speech.model.engine, speech.word_vectors(words.frames)
    evidence = weigh(voiceprint, speech)._replace(
        answers=answers,
        contrast=speech.contrast,
        crowd_score=float(engine.scores(voiceprint.vectors[1:], speech.embedding[None])[0, 0]),
        word_score=float(word_scores(voiceprint.digits, words, vectors).mean()),
    )
    return with_door_scores(evidence, voiceprint, speech, words)


def with_door_scores(
    evidence: Evidence, voiceprint: Voiceprint, speech: Excerpt, words: Words
) -> Evidence:
    if voiceprint.door_vectors is None:
        return evidence
    own, crowd = speech.model.engine.scores(voiceprint.door_vectors, speech.embedding[None])[:, 0]
    by_words = word_scores(voiceprint.door_digits, words, speech.word_vectors(words.frames))
    return evidence._replace(
        door_score=float(own), door_crowd_score=float(crowd), door_word_score=float(by_words.mean())
    )


def part_balance(voiceprint: Voiceprint, speech: Excerpt, words: Words) -> float:
    """The weakest part's score, less half the strongest's: low if somebody else said some digits.

    The parts overlap, and each is some whole or half digits.
    """
    engine, count = speech.model.engine, len(words.digits)
    parameters, edges = engine.parameters, np.cumsum([0, *words.frames])
    size = round(parameters.part_share * count)
    starts = np.linspace(0, count - size, parameters.parts)
    first, last = np.interp([starts, starts + size], range(count + 1), edges).astype(int)
    first = np.clip(first, 0, np.maximum(last - SHORTEST_PART_FRAMES, 0))
    last = np.clip(last, first + SHORTEST_PART_FRAMES, edges[-1])
    embeddings = speech.parts(tuple(zip(first.tolist(), last.tolist(), strict=True)))
    scores = np.subtract(*engine.scores(voiceprint.vectors, embeddings))
    if engine.scores_words:
        by_word = word_scores(voiceprint.digits, words, speech.word_vectors(words.frames))
        so_far = np.interp([starts, starts + size], range(count + 1), np.cumsum([0, *by_word]))
        scores += parameters.part_word_share * ((so_far[1] - so_far[0]) / size - scores)
    return float(scores.min() - scores.max() / 2)
