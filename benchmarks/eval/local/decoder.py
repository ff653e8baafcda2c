"""Greedy decoding that reads a shared prefix only once, and checks a guess of several tokens in one pass."""

import json
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.eval.local import graph

GUESSED = 7


def agreed(a: list[int], b: list[int]) -> int:
    """The length of their common start."""
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def guess(tokens: list[int]) -> list[int]:
    """What followed when the last few tokens last occurred. Tool calls mostly copy names from the prompt."""
    text = "".join(map(chr, tokens))
    for size in (6, 3, 2):
        if (start := text.rfind(text[-size:], 0, -1)) >= 0:
            return tokens[start + size :][: min(size + 1, GUESSED)]
    return []


class Decoder:
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        weights = graph.read_weights(folder / "model.safetensors")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(graph.build(config, weights), options)
        self._embeddings = weights["model.embed_tokens.weight"] * config["embedding_multiplier"]
        self._end = config["eos_token_id"]
        self._binding = self._session.io_binding()
        for name in graph.caches(config):
            shape = (1, config["num_key_value_heads"], graph.CONTEXT, graph.head_size(config))
            cache = onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(shape, np.float32))
            self._binding.bind_ortvalue_input(f"past.{name}", cache)
            self._binding.bind_ortvalue_output(f"present.{name}", cache)
        self._cached: list[int] = []

    def complete(self, prompt: list[int], limit: int) -> tuple[list[int], bool]:
        """The new tokens, and whether the model ended them itself."""
        written: list[int] = []
        while self._end not in written and len(written) < limit:
            guessed = guess(prompt + written) if written else []
            chosen = self._next(prompt + written + guessed, len(guessed) + 1)
            written += chosen[: agreed(guessed, chosen) + 1]
        written = written[:limit]
        return (written[: written.index(self._end)], True) if self._end in written else (written, False)

    def _next(self, tokens: list[int], count: int) -> list[int]:
        """The likeliest token after each of the last `count`."""
        fresh = tokens[agreed(self._cached, tokens[:-count]) :]
        inputs = {
            "embedded": self._embeddings[None, fresh],
            "wanted": np.arange(len(fresh) - count, len(fresh)),
            "last": np.array([len(tokens) - 1], np.int32),
            "length": np.array(len(tokens), np.int32),
        }
        for name, value in inputs.items():
            self._binding.bind_cpu_input(name, value)
        self._binding.bind_output("next")
        self._session.run_with_iobinding(self._binding)
        self._cached = tokens
        return self._binding.get_outputs()[-1].numpy()[0].tolist()
