"""Whichever way in is taken, the tokens that carry loss are those of the stock trainer.

Each run takes one plain step over the whole data set, so its weights show which tokens counted.
`nox -s oldest` runs this file on the oldest transformers and TRL too.
"""

from functools import cache

import pytest

torch = pytest.importorskip("torch")
datasets = pytest.importorskip("datasets")
transformers = pytest.importorskip("transformers")
trl = pytest.importorskip("trl")
import tiny_models as tiny
from packaging.version import Version

import batchloom as bl
from batchloom.transformers import Trainer, TrainerMixin, loader_for
from batchloom.transformers._versions import RANGES
from support import ROOT
from torch_passes import installed

HAS_PLANS = Version(transformers.__version__) >= Version("5.27")
needs_plans = pytest.mark.skipif(not HAS_PLANS, reason="plan= is refused under this transformers")
PLANS = {"packed": bl.Packed(2, 48), "padded": bl.Buckets(3)}
each_plan = pytest.mark.parametrize("plan", PLANS.values(), ids=PLANS)
END = 1  # which is also the pad token


class SFTTrainer(TrainerMixin, trl.SFTTrainer):
    pass


@cache
def tokenizer():
    """One token for each byte, with a template that marks what the assistant says."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    names = ["<unk>", "<end>", *sorted(pre_tokenizers.ByteLevel.alphabet())][: tiny.VOCABULARY]
    bytewise = Tokenizer(models.BPE({name: token for token, name in enumerate(names)}, []))
    bytewise.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    template = (
        "{% for m in messages %}{% if m.role == 'assistant' %}>{% generation %}{{ m.content }}<end>"
        "{% endgeneration %}{% else %}{{ m.content }}{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}>{% endif %}"
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=bytewise, eos_token="<end>", pad_token="<end>", chat_template=template
    )


def trained(kind, arguments, rows, **options):
    given = rows if isinstance(rows, list) else datasets.Dataset.from_dict(rows)
    own = kind(
        tiny.model(), arguments, train_dataset=given, processing_class=tokenizer(), **options
    )
    own.train()
    return own


def whole(folder, **settings):
    """The stock trainer's step is one batch, so that no version's accumulation comes into it."""
    return tiny.one_plain_step(folder, per_device_train_batch_size=99, **settings)


IDS = [[*ids, END] for ids in tiny.sequences(7)]
LATER = [[int(place > len(ids) // 2) for place in range(len(ids))] for ids in IDS]
ODD = [[place % 2 for place in range(len(ids))] for ids in IDS]


def labels_where(*masks):
    rows = zip(IDS, *masks, strict=True)
    return [[t if all(on) else -100 for t, *on in zip(*row, strict=True)] for row in rows]


# transformers

PADDED = [ids + [END] * (21 - len(ids)) for ids in IDS]
ATTENDED = [[1] * len(ids) + [0] * (21 - len(ids)) for ids in IDS]
COLLATORS = {
    "modelling": lambda: transformers.DataCollatorForLanguageModeling(tokenizer(), mlm=False),
    "seq2seq": lambda: transformers.DataCollatorForSeq2Seq(tokenizer()),
    "flattening": transformers.DataCollatorWithFlattening,
    "default": lambda: transformers.default_data_collator,
}
STOCK_CASES = {
    "an end token that pads": ("modelling", {"input_ids": IDS}),
    "a mask that it ignores": ("modelling", {"input_ids": IDS, "completion_mask": LATER}),
    "labels": ("seq2seq", {"input_ids": IDS, "labels": labels_where(LATER)}),
    "flattened": ("flattening", {"input_ids": IDS}),
    "flattened labels": ("flattening", {"input_ids": IDS, "labels": labels_where(ODD)}),
}
PADDED_CASES = {
    "labels that it replaces": (
        "modelling",
        {"input_ids": PADDED, "attention_mask": ATTENDED, "labels": [[5] * 21] * 7},
    ),
    "labels on padding": (
        "default",
        {"input_ids": PADDED, "attention_mask": ATTENDED, "labels": PADDED},
    ),
}


@pytest.mark.parametrize("way", ["install", *(pytest.param(p, marks=needs_plans) for p in PLANS)])
@pytest.mark.parametrize("case", STOCK_CASES)
def test_the_trainer_of_transformers(tmp_path, case, way):
    assert_as_the_stock_trainer(tmp_path, *STOCK_CASES[case], way)


@pytest.mark.parametrize("way", ["install", pytest.param("padded", marks=needs_plans)])
@pytest.mark.parametrize("case", PADDED_CASES)
def test_rows_that_are_padded_already(tmp_path, case, way):
    assert_as_the_stock_trainer(tmp_path, *PADDED_CASES[case], way)


def assert_as_the_stock_trainer(folder, collator, rows, way):
    def run(kind, **options):
        return trained(kind, whole(folder), rows, data_collator=COLLATORS[collator](), **options)

    if way == "install":
        with installed():
            ours = run(transformers.Trainer)
    else:
        ours = run(Trainer, plan=PLANS[way])
    tiny.assert_same_weights(ours.model, run(transformers.Trainer).model)


# Masks, where no stock trainer of transformers would have labels

MASKED = {
    "no mask": {},
    "completion": {"completion_mask": LATER},
    "assistant": {"assistant_masks": ODD},
    "both": {"completion_mask": LATER, "assistant_masks": ODD},
}


def sft(folder, rows, kind=trl.SFTTrainer, plan=None, **settings):
    arguments = whole(folder, kind=trl.SFTConfig, **tiny.no_checkpointing(), **settings)
    return trained(kind, arguments, rows, **({"plan": plan} if plan else {}))


@pytest.mark.parametrize(("plan", "told"), [("packed", True), ("padded", True), ("padded", False)])
@pytest.mark.parametrize("masks", MASKED.values(), ids=MASKED)
def test_loader_for(tmp_path, masks, told, plan):
    model, rows = tiny.model(), {"input_ids": IDS, **masks}
    given = {"tokenizer": tokenizer(), "model": model if told else None}
    batches = list(loader_for(rows, PLANS[plan], **given))
    counts = [int((batch["labels"] != -100).sum()) for batch in batches]
    losses = [model(**batch).loss * n for batch, n in zip(batches, counts, strict=True) if n]
    (sum(losses) / sum(counts)).backward()
    # Clipped, since transformers 5.0 divides by a count that has each row's first token in it.
    assert torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5) > 1
    torch.optim.SGD(model.parameters(), lr=1).step()
    stock = sft(tmp_path, rows, completion_only_loss=True, max_grad_norm=0.5)
    tiny.assert_same_weights(model, stock.model)


@needs_plans
@pytest.mark.parametrize("masks", MASKED.values(), ids=MASKED)
def test_a_plan_with_no_collator_and_no_labels(tmp_path, masks):
    rows = {"input_ids": IDS, **masks}
    ours = trained(Trainer, whole(tmp_path), rows, plan=PLANS["packed"])
    tiny.assert_same_weights(ours.model, sft(tmp_path, rows, completion_only_loss=True).model)


# TRL

PROMPTS, ANSWERS = ["To be, or", "Speak,", "All", "Aye"], [" not to be", " speak", "!", " so"]
PAIRS, TEXTS = {"prompt": PROMPTS, "completion": ANSWERS}, {"text": PROMPTS}
ASKED = [[{"role": "user", "content": text}] for text in PROMPTS]
SAID = [[{"role": "assistant", "content": text}] for text in ANSWERS]
CHATS = {"messages": [(asked + said) * 2 for asked, said in zip(ASKED, SAID, strict=True)]}
SFT_CASES = {
    "text": (TEXTS, {}),
    "completions": (PAIRS, {}),
    "prompts too": (PAIRS, {"completion_only_loss": False}),
    "truncated": (PAIRS, {"max_length": 8}),
    "truncated at the start": (PAIRS, {"max_length": 8, "truncation_mode": "keep_end"}),
    "chats": (CHATS, {}),
    "the assistant's turns": (CHATS, {"assistant_only_loss": True}),
    "answers in a chat": ({"prompt": ASKED, "completion": SAID}, {}),
    "a mask that is off": ({"input_ids": IDS, "completion_mask": LATER}, {}),
    "labels and a mask": ({"input_ids": IDS, "labels": IDS, "assistant_masks": ODD}, {}),
    "all columns kept": (PAIRS, {"remove_unused_columns": False}),
}


@pytest.mark.filterwarnings("ignore:.*keep_end.*:FutureWarning")
@pytest.mark.parametrize("way", ["install", *(pytest.param(p, marks=needs_plans) for p in PLANS)])
@pytest.mark.parametrize("case", SFT_CASES)
def test_the_trainer_of_trl(tmp_path, case, way):
    rows, settings = SFT_CASES[case]
    if way == "install":
        with installed():
            ours = sft(tmp_path, rows, **settings)
    else:
        ours = sft(tmp_path, rows, SFTTrainer, PLANS[way], **settings)
    stock = sft(tmp_path, rows, **settings)
    tiny.assert_same_weights(ours.model, stock.model)
    assert ours.state.log_history[-1]["num_tokens"] == stock.state.log_history[-1]["num_tokens"]


@needs_plans
@each_plan
def test_trl_evaluates_as_the_stock_trainer(tmp_path, plan):
    def loss(kind, **options):
        arguments = tiny.arguments(tmp_path, trl.SFTConfig, **tiny.no_checkpointing())
        sets = dict.fromkeys(["train_dataset", "eval_dataset"], datasets.Dataset.from_dict(PAIRS))
        own = kind(tiny.model(), arguments, processing_class=tokenizer(), **sets, **options)
        return own.evaluate()["eval_loss"]

    assert loss(SFTTrainer, plan=plan) == pytest.approx(loss(trl.SFTTrainer), rel=1e-5)


@needs_plans
@pytest.mark.parametrize("mix", [None, [1, 1]])
def test_trl_prepares_each_of_several_data_sets(tmp_path, mix):
    def rows_of(trainer):
        for batch in trainer.get_train_dataloader():
            for ids, labels, real in zip(*map(batch.get, names), strict=True):
                yield ids[real == 1].tolist(), labels[real == 1][1:].tolist()

    names = "input_ids", "labels", "attention_mask"
    parts = [datasets.Dataset.from_dict(rows) for rows in (TEXTS, PAIRS)]
    plan = bl.Buckets(3) if mix is None else bl.Mixture(4, mix)
    ours = sft(tmp_path, parts, SFTTrainer, plan)
    expected = [row for rows in (TEXTS, PAIRS) for row in rows_of(sft(tmp_path, rows))]
    assert sorted(rows_of(ours)) == sorted(expected)
    assert ours.state.log_history[-1]["num_tokens"] == sum(len(ids) for ids, _ in expected)


@needs_plans
def test_trl_packs_a_mix(tmp_path):
    parts = [datasets.Dataset.from_dict({"input_ids": [[token] * 4] * 6}) for token in (7, 9)]
    own = sft(tmp_path, parts, SFTTrainer, bl.Packed(4, 8, mix=[3, 1], num_batches=5))
    labels = torch.cat([batch["labels"] for batch in own.get_train_dataloader()])
    assert [int((labels == token).sum()) for token in (7, 9)] == [90, 30]


# Versions


def test_the_oldest_releases_that_are_allowed_are_those_that_are_tested():
    pins = (ROOT / "requirements/oldest-trainers.txt").read_text().split()
    assert all(f"{name}=={first}.0" in pins for name, (first, _) in RANGES.items())


@pytest.mark.skipif(HAS_PLANS, reason="needs an older transformers")
def test_a_plan_is_refused_under_this_transformers(tmp_path):
    with pytest.raises(ImportError, match="cannot follow the trainer of transformers"):
        trained(Trainer, whole(tmp_path), {"input_ids": IDS}, plan=PLANS["packed"])
