"""A small network that finds the words with which an answer is taken back, denied or hedged both ways."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from grader.arrays import Floats, Ints
from grader.inference.meaning_tables import Perceptron, meaning_tables
from grader.inference.polarity import Usages, share_using
from grader.inference.tokens import Tokens
from grader.inference.words import look_up_sorted, word_ids

WINDOW = 8
_WINDOWS_AT_ONCE = 1024
_SENTENCE_ENDS = word_ids(".!?")
_LEAST_SHARE_ON_TOPIC = 0.05
_FOR_EACH_WORD_ON_TOPIC, _FOR_AN_ASIDE = -1.5, 3
_MOST_FALSE_ALARMS = 0.05


def retraction_odds(words: Tokens, usages: Usages) -> Floats:
    """Each text's log odds, which are those of its most telling window.

    A student who takes an answer back leaves its subject to do so. The words of the subject, which are those
    that `usages` often have, therefore lower the odds, and a sentence without them raises them.
    """
    tables, rows = meaning_tables(), words.rows
    places, _ = embedding_rows(words, tables.vocabulary)
    is_word = places != len(tables.vocabulary)
    on_topic = np.zeros(len(places) + WINDOW)
    on_topic[np.flatnonzero(is_word)] = share_using(words, usages) > _LEAST_SHARE_ON_TOPIC
    nearby = np.convolve(on_topic, np.ones(WINDOW - 1), "same")[: len(places)][is_word]
    after_an_end = np.roll(np.isin(words.ids, _SENTENCE_ENDS), 1)
    sentences = np.cumsum(after_an_end | (np.diff(rows, prepend=-1) > 0))
    in_sentence, in_text = (np.bincount(of, on_topic[: len(places)][is_word])[of] for of in (sentences, rows))
    each = window_odds(places, tables.embeddings, tables.retraction)[is_word]
    each += _FOR_EACH_WORD_ON_TOPIC * nearby + _FOR_AN_ASIDE * ((in_sentence <= 1) & (in_text > in_sentence))
    odds = np.full(len(words), -np.inf)
    np.maximum.at(odds, rows, each)
    return odds


def usual_retraction(credited: Floats) -> float:
    """The odds that nearly all credited texts stay within. To some questions, "That is false" is right."""
    return float(np.quantile(np.append(credited, -np.inf), 1 - _MOST_FALSE_ALARMS, method="higher"))


def embedding_rows(words: Tokens, vocabulary: Ints) -> tuple[Ints, Ints]:
    """The words' rows of the embeddings, and their texts. A gap around each text keeps a window within it."""
    places = look_up_sorted(words.ids, vocabulary)
    gap, unknown = WINDOW // 2, len(vocabulary) + 1
    padded = np.full(len(places) + 2 * gap * len(words), len(vocabulary))
    padded[np.arange(len(places)) + gap * (2 * words.rows + 1)] = np.where(places < 0, unknown, places)
    return padded, np.repeat(np.arange(len(words)), words.lengths + 2 * gap)


def window_odds(places: Ints, embeddings: Ints, network: Perceptron) -> Floats:
    """The log odds of the window around each of the `places` that is a word. A gap has none."""
    size, odds = embeddings.shape[1], np.full(len(places), -np.inf)
    centres = np.flatnonzero(places != len(embeddings) - 2)
    if len(centres):
        windows = sliding_window_view(embeddings.take(places, 0).ravel(), WINDOW * size)[::size]
        for part in np.split(centres, range(_WINDOWS_AT_ONCE, len(centres), _WINDOWS_AT_ONCE)):
            odds[part] = network.log_odds(windows[part - WINDOW // 2].astype(np.float32))
    return odds
