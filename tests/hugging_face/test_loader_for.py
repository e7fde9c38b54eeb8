import numpy as np
import pytest

torch = pytest.importorskip("torch")
datasets = pytest.importorskip("datasets")
transformers = pytest.importorskip("transformers")
import tiny_models as tiny

import batchloom as bl
from batchloom.transformers import loader_for

TEXTS = ["To be, or not to be", "Aye", "that is the question.<|endoftext|>", "", "Speak, speak."]
PACKED = bl.Packed(2, 40)
CLASSIFIER = transformers.AutoModelForSequenceClassification


def epoch_loss(model, *loaders):
    """The mean over all targets, from nothing but `model(**batch)`."""
    total = count = 0
    for batch in (batch for loader in loaders for batch in loader):
        if targets := int((batch["labels"] != -100).sum()):
            total, count = total + model(**batch).loss * targets, count + targets
    return total / count


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-5)


@pytest.mark.parametrize("attention", ["sdpa", "eager", "flat"])
@pytest.mark.parametrize("kind", ["gpt2", "llama", "mistral"])
def test_the_packed_loss_is_that_of_separate_sequences(kind, attention):
    model = tiny.flat_model(kind) if attention == "flat" else tiny.model(kind, attention=attention)
    dataset = tiny.dataset(20)
    assert model.eval().config.use_cache
    loader = loader_for(dataset, PACKED, tokenizer=tiny.byte_tokenizer(), model=model)
    assert len(next(iter(loader))["input_ids"]) == (1 if attention == "flat" else 2)
    expected = tiny.mean_loss(model, dataset)
    assert_close(epoch_loss(model, loader), expected)
    # The comparison does notice sequences that see each other.
    assert abs(epoch_loss(model, [{**b, "use_cache": True} for b in loader]) - expected) > 1e-3


@pytest.mark.parametrize("plan", [bl.Packed(2, 12), bl.Shuffled(3)])
def test_real_text_with_no_pad_token(plan):
    tokenizer = tiny.tokenizer()
    model = tiny.model("gpt2", vocab_size=len(tokenizer), pad_token_id=None).eval()
    tokens = tokenizer(TEXTS)
    dataset = datasets.Dataset.from_dict({"text": TEXTS, **tokens})
    expected = tiny.mean_loss(model, [{"input_ids": ids} for ids in tokens.input_ids if ids])
    loader = loader_for(dataset, plan, tokenizer=tokenizer, model=model)
    assert_close(epoch_loss(model, loader), expected)


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    "plan",
    [bl.Sequential(4), bl.Shuffled(4), bl.Buckets(max_tokens=60), bl.Packed(2, 24)],
    ids=repr,
)
def test_any_plan_on_three_ranks_gives_each_target_once(plan, side, static):
    labels = [[-100] * (len(ids) // 3) + ids[len(ids) // 3 :] for ids in tiny.sequences(13)]
    model = (tiny.flat_model if side == "left" else tiny.model)("gpt2").eval()
    dataset = tiny.dataset(13, labels=labels).shuffle(seed=0)
    options = {"tokenizer": tiny.byte_tokenizer(padding_side=side), "static": static}
    options["model"] = model
    loaders = [loader_for(dataset, plan, rank=r, world_size=3, **options) for r in range(3)]
    assert_close(epoch_loss(model, *loaders), tiny.mean_loss(model, dataset))


@pytest.mark.parametrize(
    ("plan", "cut"),
    [
        (
            bl.Windows(4, 5, stride=3, short="drop"),
            lambda n: [slice(a, a + 5) for a in range(0, n - 4, 3)],
        ),
        (bl.Lanes(3, 6), lambda n: [slice(a, a + 6) for a in range(0, n, 6)]),
        (bl.Packed(2, 8, overlong="split"), lambda n: [slice(a, a + 8) for a in range(0, n, 8)]),
        (bl.Buckets(4, boundaries=[8], overlong="truncate"), lambda n: [slice(8)]),
    ],
    ids=["windows", "lanes", "split", "truncated"],
)
def test_plans_that_cut_sequences(plan, cut):
    model, rows = tiny.flat_model().eval(), tiny.sequences(8)
    loader = loader_for({"input_ids": rows}, plan, tokenizer=tiny.byte_tokenizer(), model=model)
    pieces = [{"input_ids": ids[part]} for ids in rows for part in cut(len(ids))]
    assert_close(epoch_loss(model, loader), tiny.mean_loss(model, pieces))


def test_one_line_has_the_flattening_collators_keys():
    dataset, plan = tiny.dataset(9), bl.Packed(3, 24)
    collator = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True)
    for batch in loader_for(dataset, plan, tokenizer=None, model=tiny.flat_model(), index=True):
        expected = collator(dataset.__getitems__(batch.pop("index").tolist()))
        assert batch.pop("use_cache") is False
        torch.testing.assert_close(batch, expected, rtol=0, atol=0)


def test_corpora_are_mixed_and_a_transform_comes_last():
    parts = [datasets.Dataset.from_dict({"input_ids": [[token] * 4] * 6}) for token in (7, 9)]
    plan = bl.Packed(4, 8, mix=[3, 1], num_batches=5)
    loader = loader_for(
        parts, plan, tokenizer=None, model=tiny.flat_model(), transform=lambda b: b["labels"]
    )
    labels = torch.cat(list(loader), dim=1)
    assert [int((labels == token).sum()) for token in (7, 9)] == [90, 30]


@pytest.mark.parametrize(
    ("kind", "head", "columns"),
    [
        ("bert", CLASSIFIER, {"label": [0, 1] * 4 + [1]}),
        ("llama", CLASSIFIER, {"label": [0, 1] * 4 + [1]}),
        (
            "bert",
            transformers.AutoModelForTokenClassification,
            {"labels": [[token % 2 for token in ids] for ids in tiny.sequences(9)]},
        ),
        ("t5", transformers.AutoModelForSeq2SeqLM, {"labels": tiny.sequences(9, seed=1)}),
    ],
)
def test_other_tasks_with_filler(kind, head, columns):
    model, dataset = tiny.model(kind, head).eval(), tiny.dataset(9, **columns)
    loader = loader_for(dataset, bl.Shuffled(4), tokenizer=tiny.byte_tokenizer(), static=True)
    assert loader.report().filler
    assert_close(epoch_loss(model, loader), tiny.mean_loss(model, dataset))


def test_spans_of_filler_do_not_count():
    model = tiny.model("bert", transformers.AutoModelForQuestionAnswering).eval()
    data = {"input_ids": [[5, 6, 7]] * 2, "start_positions": [0, 1], "end_positions": [2, 1]}
    (plain,) = loader_for(data, bl.Sequential(4), tokenizer=tiny.byte_tokenizer())
    loader = loader_for(
        data, bl.Sequential(4), tokenizer=tiny.byte_tokenizer(), static=True, rows=[0] * 5 + [1]
    )
    _, filled = loader
    assert len(filled["input_ids"]) == 4
    assert_close(model(**filled).loss, model(**plain).loss)


def test_a_batch_of_filler_has_no_gradient():
    model = tiny.flat_model()
    (batch,) = loader_for(
        tiny.dataset(1), PACKED, tokenizer=None, model=model, rank=1, world_size=2
    )
    model(**batch).loss.backward()
    assert not any(weights.grad.any() for weights in model.parameters())


def test_an_encoder_gets_no_labels():
    tokenizer = tiny.tokenizer("distilbert/distilbert-base-uncased")
    (batch,) = loader_for(tokenizer(TEXTS), bl.Sequential(8), tokenizer=tokenizer)
    torch.testing.assert_close(batch, dict(tokenizer(TEXTS, padding=True, return_tensors="pt")))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tiny.model("bloom"), "BloomForCausalLM with eager attention cannot .* changed"),
        (lambda: tiny.model("mamba", state_size=2), "MambaForCausalLM .* cannot keep packed"),
        (lambda: tiny.model("llama", CLASSIFIER), "LlamaForSequenceClassification .* not a causal"),
        (lambda: tiny.model("t5", transformers.AutoModelForSeq2SeqLM), "T5For.* not a causal"),
    ],
)
def test_a_model_that_cannot_keep_sequences_apart_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        loader_for(tiny.dataset(5), PACKED, tokenizer=tiny.byte_tokenizer(), model=make())


def test_an_attention_that_gets_no_mask_is_refused(monkeypatch):
    functions = transformers.AttentionInterface._global_mapping
    monkeypatch.setitem(functions, "unmasked", functions["sdpa"])
    model = tiny.model(attention="unmasked")
    with pytest.raises(ValueError, match="LlamaForCausalLM with unmasked attention cannot"):
        loader_for(tiny.dataset(5), PACKED, tokenizer=tiny.byte_tokenizer(), model=model)
    assert model.training


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        ({"text": ["a"]}, {}, ValueError, "needs a column 'input_ids'"),
        (torch.utils.data.TensorDataset(), {}, TypeError, "not a TensorDataset"),
        ({"input_ids": [[1]]}, {"to": "numpy"}, ValueError, "to cannot be 'numpy'"),
        ({"input_ids": [[1]]}, {"tokenizer": "gpt2"}, TypeError, "not 'gpt2'"),
        ({"input_ids": [[1]], "label": [1]}, {}, ValueError, "needs a label for each token"),
        ({"input_ids": [[1]], "position_ids": [[3]]}, {}, ValueError, "'position_ids' would hide"),
        ({"input_ids": [[1]], "seq_lengths": [[1]]}, {}, ValueError, "packing=False"),
        ({"input_ids": [[1]], "shift_labels": [[3]]}, {}, ValueError, "'shift_labels' would hide"),
        ({"input_ids": [[1, 0]], "attention_mask": [[1, 0]]}, {}, ValueError, "without padding"),
    ],
)
def test_bad_input(data, options, error, message):
    with pytest.raises(error, match=message):
        list(
            loader_for(
                data, PACKED, model=tiny.model(), **{"tokenizer": tiny.tokenizer(), **options}
            )
        )


def test_filler_that_cannot_be_masked_is_refused():
    data = {"input_ids": tiny.sequences(3), "label": np.ones(3)}
    with pytest.raises(ValueError, match=r"'labels' holds torch\.float32, in which no value marks"):
        list(loader_for(data, bl.Sequential(2), tokenizer=tiny.tokenizer(), static=True))


def test_a_trial_that_can_show_nothing_is_not_passed():
    model = tiny.model()
    model.lm_head.weight.data.zero_()
    with pytest.raises(ValueError, match="no trial can tell"):
        loader_for(tiny.dataset(5), PACKED, tokenizer=tiny.byte_tokenizer(), model=model)


@pytest.mark.parametrize(("static", "by_shard"), [(False, False), (True, False), (False, True)])
def test_chunks_keep_sequences_apart(static, by_shard):
    model, rows = tiny.flat_model().eval(), tiny.sequences(8)
    plan = bl.Chunks(2, 16, shuffle=False)
    plan = bl.ByShard(plan) if by_shard else plan
    loader = loader_for({"input_ids": rows}, plan, tokenizer=None, model=model, static=static)
    stream, ends = np.concatenate(rows), np.cumsum([len(ids) for ids in rows])
    cuts = np.union1d(ends[:-1], np.arange(16, len(stream), 16))
    pieces = [{"input_ids": piece.tolist()} for piece in np.split(stream, cuts)]
    assert_close(epoch_loss(model, loader), tiny.mean_loss(model, pieces))


@pytest.mark.parametrize("size", [2, 4, 8])
def test_a_small_vocabulary_is_tried_like_any_other(size):
    rows = [{"input_ids": [token % size for token in ids]} for ids in tiny.sequences(9)]
    dataset, options = datasets.Dataset.from_list(rows), {"tokenizer": tiny.byte_tokenizer()}
    model = tiny.model(vocab_size=size).eval()
    loader = loader_for(dataset, PACKED, model=model, **options)
    assert_close(epoch_loss(model, loader), tiny.mean_loss(model, rows))
    with pytest.raises(ValueError, match="one sequence changed the logits of the next"):
        loader_for(dataset, PACKED, model=tiny.model("bloom", vocab_size=size), **options)


def test_shifted_labels_are_kept_and_masked():
    data = {"input_ids": [[5, 6, 7]], "shift_labels": [[6, 7, 8]], "completion_mask": [[0, 0, 1]]}
    (batch,) = loader_for(data, bl.Sequential(1), tokenizer=tiny.byte_tokenizer())
    assert batch["shift_labels"].tolist() == [[-100, 7, 8]]


def test_masks_apply_to_labels_that_are_given_and_padded_on_the_left():
    ids, mask = [[5, 6, 7, 8], [5, 6]], [[False, False, True, True], [True, True]]
    data = {"input_ids": ids, "labels": [[1, 2, 3, -100], [1, 2]], "assistant_masks": mask}
    tokenizer = tiny.byte_tokenizer(padding_side="left")
    (batch,) = loader_for(data, bl.Sequential(2), tokenizer=tokenizer)
    assert batch["labels"].tolist() == [[-100, -100, 3, -100], [-100, -100, -100, 2]]
    assert "assistant_masks" not in batch


@pytest.mark.parametrize("kind", [int, bool])
@pytest.mark.parametrize("table", [dict, datasets.Dataset.from_dict])
def test_a_data_set_without_a_mask_is_mixed_with_those_that_have_one(table, kind):
    mask = [[kind(0), kind(0), kind(1)]]
    parts = [
        {"input_ids": [[2, 3, 4]]},
        {"input_ids": [[5, 6, 7]], "completion_mask": mask},
        {"input_ids": [[8, 9, 10]], "assistant_masks": mask},
    ]
    (batch,) = loader_for([*map(table, parts)], bl.Sequential(3), tokenizer=tiny.byte_tokenizer())
    assert batch["labels"].tolist() == [[-100, 3, 4], [-100, -100, 7], [-100, -100, 10]]


def test_columns_that_only_sound_as_if_they_bore_on_the_loss_are_left_out():
    others = {"special_tokens_mask": [[0, 1]], "label_text": ["ok"], "coarse_label": [3]}
    dataset = datasets.Dataset.from_dict({"input_ids": [[5, 6]], **others})
    (batch,) = loader_for(dataset, bl.Sequential(1), tokenizer=tiny.byte_tokenizer())
    assert batch.keys() == {"input_ids", "attention_mask", "labels"}
