"""A plan that only chooses the rows, under a collator that makes the batch."""

import copy
import importlib

import pytest

torch = pytest.importorskip("torch")
datasets = pytest.importorskip("datasets")
transformers = pytest.importorskip("transformers")
trl = pytest.importorskip("trl")
import tiny_models as tiny

import batchloom as bl
from batchloom.transformers import Trainer, TrainerMixin
from remedies import advises

BUDGET = 150
BUCKETS = bl.Buckets(max_tokens=BUDGET)
pytestmark = pytest.mark.filterwarnings("ignore:.*trl.experimental")


@pytest.fixture(autouse=True)
def _no_tokenizer_in_checkpoints(monkeypatch):
    monkeypatch.setattr(type(tiny.tokenizer()), "save_pretrained", lambda *_, **__: ())  # slow


def preference(name, folder, plan=BUCKETS, dataset=None, **settings):
    library = trl
    if not hasattr(trl, f"{name}Trainer"):
        library = importlib.import_module(f"trl.experimental.{name.lower()}")
        settings["remove_unused_columns"] = False
    kind = type("Planned", (TrainerMixin, getattr(library, f"{name}Trainer")), {})
    settings.update(kind=getattr(library, f"{name}Config"), **tiny.no_checkpointing())
    models = {"model": tiny.model()}
    if name == "Reward":
        models["model"] = tiny.model(
            head=transformers.AutoModelForSequenceClassification, num_labels=1
        )
    elif name in ("DPO", "KTO"):
        models["ref_model"] = tiny.model(rms_norm_eps=1.0)
    return kind(
        **models,
        args=tiny.one_plain_step(folder, **settings),
        train_dataset=dataset or tiny.pairs(17),
        processing_class=tiny.ending_tokenizer(),
        plan=plan,
    )


def with_collator(folder, collator, plan=BUCKETS, dataset=None, model=None, **settings):
    arguments = tiny.one_plain_step(folder, **settings)
    return Trainer(
        model or tiny.model(), arguments, collator, dataset or tiny.dataset(15), plan=plan
    )


def padded(rows):
    tokens = [torch.tensor(row.pop("input_ids")) for row in rows]
    ids = torch.nn.utils.rnn.pad_sequence(tokens, batch_first=True)
    return {"input_ids": ids, "labels": ids.masked_fill(ids == 0, -100)}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("DPO", {}),
        ("DPO", {"precompute_ref_log_probs": True}),
        ("Reward", {}),
        ("KTO", {"loss_type": "apo_zero_unpaired"}),
        ("CPO", {"cpo_alpha": 0}),
    ],
)
def test_a_step_is_that_of_one_batch_of_all_rows(tmp_path, name, settings):
    stock = preference(name, tmp_path, None, per_device_train_batch_size=99, **settings)
    own = preference(name, tmp_path, **settings)
    assert len({batch.samples for batch in own.get_train_dataloader()}) > 1
    assert own.train().training_loss == pytest.approx(stock.train().training_loss, rel=1e-5)
    tiny.assert_same_weights(own.model, stock.model)
    assert not torch.equal(*(next(m.parameters()) for m in (own.model, tiny.model())))


@pytest.mark.parametrize(
    ("name", "settings"),
    [("DPO", {}), ("DPO", {"max_length": 12, "pad_to_multiple_of": 8}), ("KTO", {}), ("ORPO", {})],
)
def test_the_budget_holds_for_what_the_model_gets(tmp_path, name, settings):
    own, sizes = preference(name, tmp_path, dataset=tiny.pairs(40), **settings), []

    def note(_, args, inputs):
        if torch.is_grad_enabled():
            sizes.append((args[0] if args else inputs["input_ids"]).shape)

    own.model.register_forward_pre_hook(note, with_kwargs=True)
    own.train()
    assert 0.8 * BUDGET < max(size.numel() for size in sizes) <= BUDGET
    assert sum(size[0] for size in sizes) == 80


def test_kto_mismatches_the_completions_of_each_batch(tmp_path):
    def completions(batch, prefix=""):
        if (labels := batch.get(f"{prefix}completion_labels")) is not None:  # an older TRL
            return [line[line != -100].tolist() for line in labels]
        lines = zip(batch[f"{prefix}input_ids"], batch[f"{prefix}completion_mask"], strict=True)
        return [ids[mask == 1].tolist() for ids, mask in lines]

    for batch in preference("KTO", tmp_path).get_train_dataloader():
        *rest, last = completions(batch)
        assert completions(batch, "KL_") == [last, *rest]
    for batch in preference("KTO", tmp_path, bl.Shuffled(1)).get_train_dataloader():
        assert completions(batch, "KL_") != completions(batch)
    with advises("set precompute_ref_log_probs=False"):
        preference("KTO", tmp_path, precompute_ref_log_probs=True).train()


def test_preference_sets_are_mixed(tmp_path):
    parts = [tiny.pairs(6), tiny.pairs(3).map(lambda _: {"prompt": "~"})]
    plan = bl.Buckets(4, mix=[1, 3], num_batches=10, num_buckets=1)
    batches = preference("DPO", tmp_path, plan, parts).get_train_dataloader()
    firsts = torch.cat([batch["input_ids"][:, 0] for batch in batches])
    assert 0.7 < (firsts == tiny.tokenizer().convert_tokens_to_ids("~")).float().mean() < 0.8
    with advises("for a list of them, set precompute_ref_log_probs=False"):
        preference("DPO", tmp_path, plan, parts, precompute_ref_log_probs=True)


@pytest.mark.parametrize("as_list", [False, True])
def test_every_label_of_a_collator_weighs_the_same(tmp_path, as_list):
    model, dataset = tiny.model(), tiny.dataset(15)
    expected, loss = tiny.after_one_step(model, dataset), tiny.mean_loss(model, dataset).item()
    given = dataset.to_list() if as_list else dataset
    settings = {"remove_unused_columns": not as_list, "per_device_eval_batch_size": 15}
    own = with_collator(tmp_path, padded, bl.Buckets(max_tokens=48), given, model, **settings)
    own.loss_is_scaled_for_ga = False if as_list else None
    assert own.evaluate(dataset)["eval_loss"] == pytest.approx(loss, rel=1e-5)
    assert own.train().training_loss == pytest.approx(loss, rel=1e-5)
    tiny.assert_same_weights(model, expected)


@pytest.mark.parametrize("seed", [None, 3])
def test_random_masks_repeat_on_any_workers_and_after_a_resume(tmp_path, seed):
    tokenizer = tiny.byte_tokenizer(mask_token="#")
    settings = {"mlm_probability": 0.5, "mask_replace_prob": 1, "random_replace_prob": 0}
    collator = transformers.DataCollatorForLanguageModeling(tokenizer, seed=seed, **settings)

    def train(checkpoint=None, workers=0):
        model = tiny.model("bert", transformers.AutoModelForMaskedLM, hidden_dropout_prob=0.1)
        settings = {"num_train_epochs": 2, "gradient_accumulation_steps": 2, "learning_rate": 0.1}
        settings.update(save_strategy="steps", save_steps=1, dataloader_num_workers=workers)
        plan = bl.Buckets(max_tokens=48)
        with_collator(tmp_path, copy.copy(collator), plan, model=model, **settings).train(
            checkpoint
        )
        return model

    whole = train()
    tiny.assert_same_weights(train(str(tmp_path / "checkpoint-1")), whole, tolerance=0)
    tiny.assert_same_weights(train(workers=1), whole, tolerance=0)
    batches = with_collator(tmp_path, collator, bl.Sequential(15)).get_train_dataloader()
    assert not torch.equal(*(batch["labels"] for _ in range(2) for batch in batches))


def test_a_checkpoint_refuses_a_collator_that_gives_other_lengths(tmp_path):
    preference("DPO", tmp_path, save_strategy="epoch").train()
    with pytest.raises(ValueError, match="cannot resume"):
        preference("DPO", tmp_path, max_length=12, num_train_epochs=2).train(True)


def test_budgets_name_the_collators_keys(tmp_path):
    def renamed(rows):
        ids = padded(rows)["input_ids"]
        return {"query": ids[:, :3], "choices": ids[:, None].repeat(1, 4, 1)}

    with advises("name those that the model runs on in the plan's by and max_tokens"):
        with_collator(tmp_path, renamed).get_train_dataloader()
    plan = bl.Buckets(max_tokens={"choices": 200, "query": 12}, by="choices")
    batches = list(with_collator(tmp_path, renamed, plan).get_train_dataloader())
    assert 150 < max(batch["choices"].numel() for batch in batches) <= 200
    assert max(batch["query"].numel() for batch in batches) <= 12


def test_a_row_that_does_not_fit(tmp_path):
    with pytest.raises(ValueError, match=r"with 2 sequences for each row: .* at most 20 fit"):
        preference("DPO", tmp_path, bl.Buckets(max_tokens=40)).train()
    own = preference("DPO", tmp_path, bl.Buckets(max_tokens=40, overlong="skip"))
    assert 0 < sum(batch.samples for batch in own.get_train_dataloader()) < 17


def test_a_collator_that_outgrows_its_measure(tmp_path):
    def growing(rows):
        return {key: each.repeat(1, len(rows)) for key, each in padded(rows).items()}

    with advises("give the plan a batch_size instead"):
        with_collator(tmp_path, growing).train()
    assert with_collator(tmp_path, growing, bl.Buckets(2)).train().global_step == 1


@pytest.mark.parametrize(
    "plan", [bl.Buckets(4, pad_to="boundary"), bl.Buckets(4, overlong="truncate")], ids=repr
)
def test_a_plan_that_would_shape_the_batch(tmp_path, plan):
    with pytest.raises(ValueError, match="in place of data_collator, but padded may do more"):
        with_collator(tmp_path, padded, plan)


def test_rows_that_have_no_numbers(tmp_path):
    stream = tiny.dataset(4).to_iterable_dataset()
    with advises("use a datasets.Dataset"):
        with_collator(tmp_path, padded, dataset=stream, max_steps=1).train()


def test_a_trainer_that_arranges_its_own_batches(tmp_path):
    class GRPOTrainer(TrainerMixin, trl.GRPOTrainer):
        pass

    arguments = tiny.arguments(tmp_path, trl.GRPOConfig, **tiny.no_checkpointing())
    given = {"train_dataset": tiny.pairs(8), "processing_class": tiny.ending_tokenizer()}
    with advises("GRPOTrainer arranges its batches in a way of its own; leave out plan"):
        GRPOTrainer(tiny.model(), lambda **_: 0, arguments, **given, plan=BUCKETS)
