"""Quality against the float32 model, and speed."""

import statistics
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from models.llm.decoder import Array, Decoder

PREFILL_TOKENS, DECODE_TOKENS = 256, 16


class Quality(NamedTuple):
    perplexity: float
    top_tokens: Array


class Speed(NamedTuple):
    prefill: float  # seconds for the prompt
    decode: float  # seconds for each token after it


def quality(decoder: Decoder, windows: Array, batch: int = 1) -> Quality:
    """Each row of `windows` is read from an empty cache."""
    losses, top_tokens = [], []
    for group in np.split(windows, len(windows) // batch):
        decoder.start(batch)
        for tokens, logits in zip(group, decoder.feed(group), strict=True):
            top_tokens.append(logits.argmax(axis=-1))
            logits -= logits.max(axis=-1, keepdims=True)
            right = logits[np.arange(len(tokens) - 1), tokens[1:]]
            losses.append(np.log(np.exp(logits[:-1]).sum(axis=-1)) - right)
    return Quality(float(np.exp(np.mean(losses))), np.array(top_tokens))


def speeds(decoders: Mapping[str, Decoder], text: Array, rounds: int) -> dict[str, Speed]:
    """Medians. The models take turns, so that a slow spell of the machine falls on all alike."""
    prefills, steps = defaultdict(list), defaultdict(list)
    prompt, rest = text[None, :PREFILL_TOKENS], text[PREFILL_TOKENS:][:DECODE_TOKENS]
    for _ in range(1 + rounds):
        for name, decoder in decoders.items():
            decoder.start(batch=1)
            prefills[name].append(_seconds(decoder, prompt))
            steps[name].append([_seconds(decoder, token.reshape(1, 1)) for token in rest])
    # The first round warms up the allocator.
    return {
        name: Speed(statistics.median(prefills[name][1:]), float(np.median(steps[name][1:])))
        for name in decoders
    }


def _seconds(decoder: Decoder, tokens: Array) -> float:
    start = time.perf_counter()
    decoder.feed(tokens)
    return time.perf_counter() - start
