"""The advice that batchloom.transformers gives in its errors, followed."""

import pytest

torch = pytest.importorskip("torch")
datasets = pytest.importorskip("datasets")
transformers = pytest.importorskip("transformers")
import tiny_models as tiny

import batchloom as bl
from batchloom.transformers import Trainer, TrainerMixin, loader_for
from remedies import advises

PACKED, BUCKETS = bl.Packed(1, 24), bl.Buckets(max_tokens=48)
TOKENS = {"input_ids": [[5, 6]]}


def inputs(data, plan=PACKED, **options):
    options.setdefault("model", tiny.model())
    return next(iter(loader_for(data, plan, tokenizer=tiny.byte_tokenizer(), **options)))


def tokens(data, plan=PACKED, **options):
    return inputs(data, plan, **options)["input_ids"][0, :2].tolist()


def steps(arguments, kind=Trainer, data=None, resume=False, **options):
    given = {"processing_class": tiny.byte_tokenizer(), "train_dataset": data or tiny.dataset(2)}
    return kind(tiny.model(), arguments, **given, **options).train(resume).global_step


@pytest.mark.parametrize(
    ("columns", "advice"),
    [
        ({"position_ids": [[3, 4]]}, "remove it"),
        ({"labels": [[1]]}, "remove it to train on the tokens themselves"),
        ({"attention_mask": [[1, 0]]}, "tokenise without padding"),
    ],
)
def test_a_column_that_must_go(columns, advice):
    with advises(advice):
        tokens({**TOKENS, **columns}, model=tiny.model())
    assert tokens(TOKENS, model=tiny.model()) == [5, 6]


def test_masks_for_the_loss():
    def labels(columns, model=None):
        return inputs({"input_ids": [[5, 6, 7]], **columns}, BUCKETS, model=model)[
            "labels"
        ].tolist()

    with advises(
        "rename it to 'completion_mask' if it marks the tokens to train on, or else remove it"
    ):
        labels({"loss_mask": [[0, 0, 1]]})
    with advises("truncate both alike"):
        labels({"completion_mask": [[0, 0, 1, 1]]})
    assert labels({"completion_mask": [[0, 0, 1]]}) == [[-100, -100, 7]]
    tagger = tiny.model("bert", transformers.AutoModelForTokenClassification)
    with advises("put -100 in 'labels' where it is 0, and remove it"):
        labels({"labels": [[1, 0, 1]], "completion_mask": [[0, 1, 1]]}, tagger)
    assert labels({"labels": [[-100, 0, 1]]}, tagger) == [[-100, 0, 1]]


def test_text():
    texts = datasets.Dataset.from_dict({"text": ["a b"]})
    with advises("tokenise it first, without padding"):
        tokens(texts)
    tokenised = tiny.tokenizer()(list(texts["text"]))
    assert tokens(tokenised) == tokenised["input_ids"][0]


def test_a_dataset_of_torch():
    dataset = torch.utils.data.Subset([{"input_ids": [5, 6]}], [0])
    with advises("try Dataset.from_list(list(dataset))"):
        tokens(dataset)
    assert tokens(datasets.Dataset.from_list(list(dataset))) == [5, 6]


def test_what_cannot_be_packed():
    with advises("pass model= to have yours tried"):
        tokens(TOKENS, model=None)
    assert tokens(TOKENS, model=tiny.model()) == [5, 6]
    unknown = torch.nn.Embedding(8, 2)
    for data, model in ({**TOKENS, "label": [1]}, unknown), (TOKENS, tiny.model("bloom")):
        with advises("use a plan that pads, such as Buckets"):
            tokens(data, model=model)
        assert tokens(data, BUCKETS, model=model) == [5, 6]


def test_filler_among_float_labels():
    data, options = {"input_ids": [[5, 6]] * 3, "label": [0.5] * 3}, {"rank": 1, "world_size": 2}

    def labels(plan):
        loader = loader_for(data, plan, tokenizer=tiny.byte_tokenizer(), static=True, **options)
        return [batch["labels"].tolist() for batch in loader]

    with advises("use a plan with drop_last=True, or batchloom's Trainer"):
        labels(bl.Sequential(1))
    assert labels(bl.Sequential(1, drop_last=True)) == [[0.5]]


def test_what_a_plan_takes_the_place_of(tmp_path):
    plain, finding = (tiny.arguments(tmp_path, max_steps=1, auto_find_batch_size=b) for b in (0, 1))
    collator = transformers.DataCollatorForLanguageModeling(tiny.byte_tokenizer(), mlm=False)
    with advises("leave out one of the two"):
        steps(finding, plan=PACKED)
    with advises("use a plan that only chooses rows, such as Buckets(max_tokens=...)"):
        steps(plain, plan=PACKED, data_collator=lambda rows: collator(rows))
    assert steps(plain, plan=BUCKETS, data_collator=lambda rows: collator(rows)) == 1
    assert steps(plain, plan=PACKED) == steps(finding, data_collator=collator) == 1


def test_a_model_that_is_split_between_processes(tmp_path):
    class Split(Trainer):
        def get_tp_size(self):
            return 2  # as after tp_plan="auto", which needs several GPUs

    arguments = tiny.arguments(tmp_path, max_steps=1)
    with advises("leave out plan"):
        steps(arguments, Split, plan=PACKED)
    collator = transformers.DataCollatorForLanguageModeling(tiny.byte_tokenizer(), mlm=False)
    assert steps(arguments, Split, data_collator=collator) == 1


@pytest.mark.parametrize("plan", [PACKED, BUCKETS], ids=repr)
def test_several_gpus_in_one_process(tmp_path, plan):
    """on_two_ranks.py follows the first advice, and every other test the second."""
    arguments = tiny.arguments(tmp_path, max_steps=1)
    arguments._n_gpu = 2
    with advises("start with torchrun, or set CUDA_VISIBLE_DEVICES to one GPU"):
        steps(arguments, plan=plan)


@pytest.mark.parametrize(
    ("name", "version"),
    [("transformers", "5.26.0"), ("transformers", "6.0.0.dev0"), ("trl", "1.3.0"), ("trl", "2.0")],
)
def test_a_version_that_cannot_be_followed(tmp_path, monkeypatch, name, version):
    trl = pytest.importorskip("trl")

    class SFTTrainer(TrainerMixin, trl.SFTTrainer):
        pass

    arguments = tiny.arguments(tmp_path, trl.SFTConfig, max_steps=1, **tiny.no_checkpointing())
    monkeypatch.setattr(f"{name}.__version__", version)
    with advises(f"{name} {version}; leave out plan, or install '{name}>="):
        steps(arguments, SFTTrainer, plan=PACKED)
    monkeypatch.undo()
    assert steps(arguments, SFTTrainer) == steps(arguments, SFTTrainer, plan=PACKED) == 1


def test_packing_twice(tmp_path):
    trl = pytest.importorskip("trl")

    class SFTTrainer(TrainerMixin, trl.SFTTrainer):
        pass

    def run(packing):
        settings = {**tiny.no_checkpointing(), "max_length": 24, "max_steps": 1}
        arguments = tiny.arguments(tmp_path, trl.SFTConfig, packing=packing, **settings)
        return steps(arguments, SFTTrainer, plan=PACKED)

    with advises("set packing=False, and use Packed"):
        run(packing=True)
    assert run(packing=False) == 1


def test_resuming_under_another_plan(tmp_path, monkeypatch):
    monkeypatch.setattr(type(tiny.tokenizer()), "save_pretrained", lambda *_, **__: ())  # slow
    steps(tiny.arguments(tmp_path, max_steps=1, save_strategy="steps"), plan=PACKED)
    with advises("set ignore_data_skip=True to go on from the start of an epoch"):
        steps(tiny.arguments(tmp_path, max_steps=2), resume=True, plan=BUCKETS)
    arguments = tiny.arguments(tmp_path, max_steps=2, ignore_data_skip=True)
    assert steps(arguments, resume=True, plan=BUCKETS) == 2
