"""An LSTM acoustic model in MXNet, from Kaldi files: python examples/mxnet_speech.py train.lst

The list's lines read `NO_FEATURE_TRANSFORM scp:feats.scp scp:post.scp`.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import kaldi_native_io
import mxnet as mx
import numpy as np

from batchloom.compat import speech

BATCH_SIZE, HIDDEN, DELAY = 8, 32, 2
STATES = [("init_h", (BATCH_SIZE, HIDDEN)), ("init_c", (BATCH_SIZE, HIDDEN))]
INPUTS = ["data", *(name for name, _ in STATES)]


def network(length: int, classes: int) -> Any:
    """Gives each frame's probabilities, and then the last state."""
    cell = mx.rnn.LSTMCell(HIDDEN, prefix="lstm_")
    data, *state = map(mx.sym.var, INPUTS)
    hidden, state = cell.unroll(length, data, begin_state=state, merge_outputs=True)
    scores = mx.sym.FullyConnected(
        hidden.reshape((-1, HIDDEN)), num_hidden=classes + 1, name="scores"
    )
    labels = mx.sym.var("softmax_label").reshape((-1,))
    output = mx.sym.SoftmaxOutput(
        scores, labels, use_ignore=True, ignore_label=0, normalization="valid"
    )
    return mx.sym.Group([output, *map(mx.sym.BlockGrad, state)])


def train(
    listing: Path,
    mode: str,
    epochs: int,
    width: int = 13,
    classes: int = 5,
    iterators: Any = speech,
) -> Iterator[float]:
    np.random.seed(0)
    mx.random.seed(0)
    stream = speech.DataReadStream({"lst_file": listing, "file_format": "kaldi"}, width)
    options = {"delay": DELAY, "feat_dim": width}
    if mode == "buckets":
        batches = iterators.BucketSentenceIter(stream, [20, 40, 60], BATCH_SIZE, STATES, **options)
        module = mx.mod.BucketingModule(
            lambda length: (network(length, classes), INPUTS, ["softmax_label"]),
            batches.default_bucket_key,
        )
    else:
        batches = iterators.TruncatedSentenceIter(
            stream, BATCH_SIZE, STATES, truncate_len=20, **options
        )
        module = mx.mod.Module(network(batches.truncate_len, classes), INPUTS)
    module.bind(batches.provide_data, batches.provide_label)
    module.init_params(mx.init.Xavier())
    module.init_optimizer(optimizer="adam", optimizer_params={"learning_rate": 0.01})

    for _ in range(epochs):
        metric = mx.metric.Perplexity(ignore_label=0)
        for batch in batches:
            module.forward_backward(batch)
            module.update()
            probabilities, *state = module.get_outputs()
            metric.update(batch.label, [probabilities])
            if mode == "truncated":
                for last, initial in zip(state, batches.init_state_arrays, strict=True):
                    last.copyto(initial)
        batches.reset()
        yield float(np.log(metric.get()[1]))


def write_made_up_corpus(folder: Path, width: int = 13, classes: int = 5) -> Path:
    random = np.random.default_rng(0)
    sounds = random.normal(size=(classes, width))
    with (
        kaldi_native_io.FloatMatrixWriter(
            f"ark,scp:{folder}/feats.ark,{folder}/feats.scp"
        ) as features,
        kaldi_native_io.PosteriorWriter(
            f"ark,scp:{folder}/post.ark,{folder}/post.scp"
        ) as posteriors,
    ):
        for number in range(80):
            labels = random.integers(classes, size=random.integers(3, 16)).repeat(5)
            frames = sounds[labels] + random.normal(size=(len(labels), width))
            features.write(f"utt{number}", frames.astype(np.float32))
            posteriors.write(f"utt{number}", [[(label, 1.0)] for label in labels.tolist()])
    (folder / "train.lst").write_text("NO_FEATURE_TRANSFORM scp:feats.scp scp:post.scp\n")
    return folder / "train.lst"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("listing", nargs="?", type=Path, help="default: a made-up corpus")
    parser.add_argument("--mode", choices=["buckets", "truncated"], default="truncated")
    parser.add_argument("--width", type=int, default=13, help="features in a frame")
    parser.add_argument("--classes", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()

    sizes = arguments.width, arguments.classes
    with tempfile.TemporaryDirectory() as scratch:
        listing = arguments.listing or write_made_up_corpus(Path(scratch), *sizes)
        for epoch, loss in enumerate(
            train(listing, arguments.mode, arguments.epochs, *sizes), start=1
        ):
            print(f"epoch {epoch}: loss {loss:.4f}")


if __name__ == "__main__":
    main()
