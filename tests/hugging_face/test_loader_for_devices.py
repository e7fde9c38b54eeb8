"""`loader_for` with a device, and with a model that is not on its device yet."""

import pickle
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytest.importorskip("accelerate")
import tiny_models as tiny

import batchloom as bl
from batchloom.transformers import loader_for

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
IDS = tiny.sequences(21)
ROWS = {
    "input_ids": IDS,
    "attention_mask": [[1] * len(ids) for ids in IDS],
    "completion_mask": [[0] + [1] * (len(ids) - 1) for ids in IDS],
}
PACKED = bl.Packed(2, 24)
each_layout = pytest.mark.parametrize(
    "options",
    [
        {"plan": PACKED},
        {"plan": PACKED, "static": True},
        {"plan": PACKED, "rank": 1, "world_size": 2},
        {"plan": bl.Shuffled(4), "static": True},
    ],
    ids=["packed", "static", "sharded", "padded"],
)


def loader(plan=PACKED, **options):
    options.setdefault("model", tiny.flat_model())
    return loader_for(ROWS, plan, tokenizer=SimpleNamespace(pad_token_id=0), **options)


def described(batch):
    return {n: (v.shape, v.dtype) if torch.is_tensor(v) else v for n, v in batch.items()}


def devices(batch):
    return {value.device.type for value in batch.values() if torch.is_tensor(value)}


@each_layout
def test_no_value_is_read_back_from_the_device(options):
    """The meta device has none to read."""
    moved = loader(device="meta", transform=dict, **options)
    batches = list(pickle.loads(pickle.dumps(moved)))
    assert list(map(described, batches)) == list(map(described, loader(**options)))
    assert all(devices(batch) == {"meta"} for batch in batches)


def test_a_transform_gets_its_batch_on_the_device_and_in_its_turn():
    seen = []
    next(iter(loader(device="meta", transform=lambda batch: seen.append(devices(batch)))))
    assert seen == [{"meta"}]


def test_labels_that_are_made_ahead_are_no_inference_tensors():
    batches = iter(loader(device="cpu"))
    with torch.inference_mode():
        next(batches)
    assert not next(batches)["labels"].is_inference()


@needs_gpu
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@each_layout
def test_nothing_waits_for_the_gpu(options):
    moved = loader(device="cuda", **options)
    list(moved)  # which starts the driver
    moved.set_epoch(0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        batches = list(moved)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(devices(batch) == {"cuda"} for batch in batches)
    torch.testing.assert_close(batches, list(loader(**options)), check_device=False)


@needs_gpu
@each_layout
def test_every_tensor_is_pinned(options):
    for batch in loader(pin_memory=True, **options):
        assert all(value.is_pinned() for value in batch.values() if torch.is_tensor(value))


def test_a_model_without_weights_is_tried_once_it_has_them():
    with torch.device("meta"):
        model = tiny.model("bloom")
    batches = loader(model=model)
    model.load_state_dict(tiny.model("bloom").state_dict(), assign=True)
    with pytest.raises(ValueError, match="cannot keep packed sequences apart"):
        next(iter(batches))


def flash_model(monkeypatch, *, finds_seams=True):
    """A model whose attention is torch's own build of the flash kernel, which needs a GPU."""

    def attend(module, query, key, value, mask, *, cu_seq_lens_q, max_length_q, **_):
        bounds, longest = cu_seq_lens_q, max_length_q
        if not finds_seams:
            bounds, longest = torch.stack([bounds[0], bounds[-1]]), query.shape[2]
        frames = [each[0].transpose(0, 1).bfloat16().contiguous() for each in (query, key, value)]
        kernel = torch.ops.aten._flash_attention_forward
        output = kernel(*frames, bounds, bounds, longest, longest, 0.0, True, False)[0]
        return output[None].to(query.dtype), None

    monkeypatch.setitem(transformers.AttentionInterface._global_mapping, "varlen", attend)
    return tiny.model(attention="varlen", num_key_value_heads=2).eval()


def test_flash_attention_need_not_run_on_the_cpu(monkeypatch):
    model = flash_model(monkeypatch)
    batch = next(iter(loader(model=model)))
    assert len(batch["input_ids"]) == 1
    with pytest.raises(NotImplementedError, match="CPU"):
        model(**batch)


@needs_gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_flash_attention_is_tried_once_it_is_on_the_gpu(monkeypatch, dtype):
    model = flash_model(monkeypatch)
    batches = loader(model=model, device="cuda")
    model.to("cuda", dtype)
    sums = [(model(**b).loss.item(), int((b["labels"] != -100).sum())) for b in batches]
    loss = sum(loss * count for loss, count in sums) / sum(count for _, count in sums)
    alone = tiny.mean_loss(tiny.model(num_key_value_heads=2), [{"input_ids": ids} for ids in IDS])
    assert loss == pytest.approx(alone.item(), abs=0.02)

    leaking = flash_model(monkeypatch, finds_seams=False)
    batches = loader(model=leaking, device="cuda")
    leaking.to("cuda", dtype)
    with pytest.raises(ValueError, match="one sequence changed the logits of the next"):
        next(iter(batches))
