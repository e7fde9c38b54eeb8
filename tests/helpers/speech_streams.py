import numpy as np


class ListStream:
    """Utterances in memory. The originals write into their labels, so each read gives a copy."""

    def __init__(self, utterances):
        self.utterances = utterances

    def initialize_read(self):
        self._rest = iter(self.utterances)

    def load_next_seq(self):
        features, labels, name = next(self._rest, (None, None, None))
        return features, None if labels is None else labels.copy(), name


def stream_of(lengths, width=3):
    random = np.random.default_rng(len(lengths))
    return ListStream(
        [
            (
                random.random((length, width), np.float32),
                random.integers(9, size=length, dtype="i4"),
                f"u{number}",
            )
            for number, length in enumerate(lengths)
        ]
    )
