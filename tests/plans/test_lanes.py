import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl
from support import lengths_only, numbered, real_frames


def walks(batches):
    """For each lane, the frames between one reset and the next."""
    lanes = {}
    for batch in batches:
        for lane, frames in enumerate(real_frames(batch)):
            assert bool(frames) == (batch["index"][lane] >= 0)
            if batch["reset"][lane]:
                lanes.setdefault(lane, []).append([])
            if frames:
                assert len(lanes[lane][-1]) % batch["x"].shape[1] == 0
                assert batch["row"][lane] == batch["index"][lane] == frames[0] // 1000 - 1
                lanes[lane][-1] += frames
    return [walk for lane in sorted(lanes) for walk in lanes[lane]]


def load(lengths, *arguments, **options):
    data = {"x": numbered(lengths), "row": np.arange(len(lengths))}
    return bl.Loader(data, bl.Lanes(*arguments, **options), index=True)


cases = given(
    st.lists(st.integers(0, 50), max_size=30), st.integers(1, 9), st.integers(1, 12), st.booleans()
)


@cases
def test_each_sequence_is_walked_once_in_balanced_lanes(lengths, lanes, window, shuffle):
    loads = [0] * lanes
    for length in sorted(lengths, reverse=True):
        loads[loads.index(min(loads))] += -(-length // window)
    loader = load(lengths, lanes, window, shuffle=shuffle)
    assert len(loader) == max(loads)
    assert loader.report().left_out == lengths.count(0)
    for _ in range(2):
        batches = list(loader)
        assert all(batch["x"].shape == (lanes, window) for batch in batches)
        assert sorted(walks(batches)) == [s.tolist() for s in numbered(lengths) if len(s)]


@cases
def test_a_stream_is_cut_evenly_across_the_lanes(lengths, lanes, window, shuffle):
    loader = load(lengths, lanes, window, shuffle=shuffle, stream=True)
    assert len(loader) == -(-sum(-(-length // window) for length in lengths) // lanes)
    frames = [frame for walk in walks(loader) for frame in walk]
    by_sequence = sorted(frames, key=lambda frame: frame // 1000) if shuffle else frames
    assert by_sequence == numbered(lengths).values.tolist()


def test_next_token_targets_cross_windows_and_lanes():
    tokens = np.arange(1, 12)
    data = {"x": bl.Ragged(tokens, [0, 11]), "y": bl.Ragged(tokens, [0, 11], shift=1, pad_value=-1)}
    first, second = bl.Loader(data, bl.Lanes(2, 3, stream=True))
    assert (first["x"].tolist(), first["y"].tolist()) == (
        [[1, 2, 3], [7, 8, 9]],
        [[2, 3, 4], [8, 9, 10]],
    )
    assert second["y"].tolist() == [[5, 6, 7], [11, -1, -1]]
    assert (first["reset"].all(), second["reset"].any()) == (True, False)


def test_delayed_time_major_labels():
    column = numbered([5], shift=-3, time_major=True)
    batches = bl.Loader({"y": column}, bl.Lanes(1, 2))
    assert [batch["y"].tolist() for batch in batches] == [[[0], [0]], [[0], [1000]], [[1001], [0]]]


def test_lanes_are_rarely_idle_on_the_ami_lengths(reference):
    lengths = np.loadtxt(reference / "data/speech/ami.utt2num_frames", int, usecols=1)[:4000]
    report = bl.Loader({"x": lengths_only(lengths)}, bl.Lanes(40, 20)).report()
    assert report.filler < 0.01 * 40 * report.steps


def test_an_lstm_gives_the_outputs_that_it_gives_on_whole_sequences():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    lstm = torch.nn.LSTM(3, 5, num_layers=2, batch_first=True).double().requires_grad_(False)
    sequences = [torch.randn(int(n), 3).double() for n in torch.randint(1, 40, (25,))]
    loader = bl.Loader(
        {"x": bl.Ragged.from_list(sequences)}, bl.Lanes(4, 7), to="torch", index=True
    )
    state = [torch.ones(2, 4, 5).double()] * 2
    outputs = {row: [] for row in range(-1, 25)}
    for batch in loader:
        state = [part.masked_fill(batch["reset"][:, None], 0) for part in state]
        output, state = lstm(batch["x"], state)
        for lane, row in enumerate(batch["index"].tolist()):
            outputs[row].append(output[lane, : batch["x_lengths"][lane]])
    for row, sequence in enumerate(sequences):
        torch.testing.assert_close(torch.cat(outputs[row]), lstm(sequence)[0])


def test_columns_must_agree_in_length():
    with pytest.raises(ValueError, match="sequence 1 has 2 frames in 'x' and 3 in 'y'"):
        bl.Loader({"x": numbered([1, 2]), "y": numbered([1, 3])}, bl.Lanes(2, 2))


@pytest.mark.parametrize("stream", [False, True])
def test_each_rank_has_its_lanes_of_the_whole_batch_with_their_random_crops(stream):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 9, 9, 3), np.uint8)
    data = {"x": numbered(range(1, 41)), "image": bl.Images(pixels, size=2, crop="random")}
    whole = bl.Loader(data, bl.Lanes(6, 4, stream=stream))
    plan = bl.Lanes(2, 4, stream=stream)
    ranks = [bl.Loader(data, plan, rank=rank, world_size=3) for rank in range(3)]
    for expected, *shards in zip(whole, *ranks, strict=True):
        for key, value in expected.items():
            np.testing.assert_array_equal(np.concatenate([shard[key] for shard in shards]), value)
