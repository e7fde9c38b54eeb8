import json

import numpy as np
import pytest

torch = pytest.importorskip("torch")
datasets = pytest.importorskip("datasets")
transformers = pytest.importorskip("transformers")
import tiny_models as tiny

import batchloom as bl
from batchloom.transformers import Trainer, TrainerMixin
from support import ROOT
from torch_passes import installed, is_fast

PACKED, BUCKETS = bl.Packed(2, 24), bl.Buckets(max_tokens=48)
CLASSIFIER = transformers.AutoModelForSequenceClassification


@pytest.fixture(autouse=True)
def _no_tokenizer_in_checkpoints(monkeypatch):
    """Writing it takes longer than the training."""
    monkeypatch.setattr(type(tiny.tokenizer()), "save_pretrained", lambda *_, **__: ())


def trainer(model, arguments, dataset, kind=Trainer, **options):
    return kind(
        model, arguments, train_dataset=dataset, processing_class=tiny.byte_tokenizer(), **options
    )


@pytest.fixture
def sft():
    trl = pytest.importorskip("trl")

    class SFTTrainer(TrainerMixin, trl.SFTTrainer):
        pass

    return SFTTrainer, {"kind": trl.SFTConfig, **tiny.no_checkpointing()}


def test_without_a_plan_it_is_the_stock_trainer(tmp_path):
    def run(kind):
        model, seen = tiny.model("gpt2"), []
        model.register_forward_pre_hook(lambda _, __, inputs: seen.append(inputs), with_kwargs=True)
        collator = transformers.DataCollatorForLanguageModeling(tiny.byte_tokenizer(), mlm=False)
        arguments = tiny.arguments(tmp_path, num_train_epochs=2)
        own = trainer(model, arguments, tiny.dataset(20), kind, data_collator=collator)
        own.train()
        return seen, model.state_dict(), own.evaluate(tiny.dataset(9))["eval_loss"]

    expected = run(transformers.Trainer)
    torch.testing.assert_close(run(Trainer), expected, rtol=0, atol=0)
    with installed():
        torch.testing.assert_close(run(transformers.Trainer), expected, rtol=0, atol=0)


def test_the_stock_trainer_gets_the_fast_path(tmp_path):
    """It always sets a worker_init_fn, which without workers is never called."""
    stock = trainer(tiny.model(), tiny.arguments(tmp_path), tiny.dataset(9), transformers.Trainer)
    with installed():
        assert is_fast(stock.get_train_dataloader().base_dataloader)


TASKS = {
    "packed Llama": (PACKED, "llama", {}, {}),
    "packed GPT-2": (PACKED, "gpt2", {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}, {}),
    "bucketed Llama": (BUCKETS, "llama", {}, {}),
    "classes": (BUCKETS, "bert", {"head": CLASSIFIER}, {"label": [0, 1, 1] * 5}),
    "regression": (BUCKETS, "bert", {"head": CLASSIFIER, "num_labels": 1}, {"label": [0.5] * 15}),
    "tags": (
        BUCKETS,
        "bert",
        {"head": transformers.AutoModelForTokenClassification},
        {"labels": [[token % 2 for token in ids] for ids in tiny.sequences(15)]},
    ),
    "translation": (
        BUCKETS,
        "t5",
        {"head": transformers.AutoModelForSeq2SeqLM},
        {"labels": tiny.sequences(15, seed=1)},
    ),
}


@pytest.mark.parametrize(("plan", "kind", "settings", "columns"), TASKS.values(), ids=TASKS)
def test_every_target_weighs_the_same(tmp_path, plan, kind, settings, columns):
    model, dataset = tiny.model(kind, **settings), tiny.dataset(15, **columns)
    expected, loss = tiny.after_one_step(model, dataset), tiny.mean_loss(model, dataset).item()
    own = trainer(model, tiny.one_plain_step(tmp_path), dataset, plan=plan)
    assert len(own.get_train_dataloader()) > 2
    assert own.evaluate(dataset)["eval_loss"] == pytest.approx(loss, rel=1e-5)
    assert own.train().training_loss == pytest.approx(loss, rel=1e-5)
    tiny.assert_same_weights(model, expected)


def test_a_subclass_with_its_own_loss_is_weighted_too(tmp_path):
    class OwnLoss(Trainer):
        def compute_loss(self, model, inputs, **_):
            labels = inputs.pop("labels")
            return torch.nn.functional.cross_entropy(model(**inputs).logits, labels)

    model, dataset = tiny.model("bert", CLASSIFIER), tiny.dataset(15, label=[0, 1, 1] * 5)
    expected = tiny.after_one_step(model, dataset)
    trainer(model, tiny.one_plain_step(tmp_path), dataset, OwnLoss, plan=BUCKETS).train()
    tiny.assert_same_weights(model, expected)


def test_trls_own_packing_is_refused(tmp_path, sft):
    kind, settings = sft
    arguments = tiny.arguments(tmp_path, **settings, packing=True, max_length=24)
    own = kind(
        tiny.model(),
        arguments,
        train_dataset=tiny.dataset(9),
        processing_class=tiny.byte_tokenizer(),
        plan=PACKED,
    )
    with pytest.raises(ValueError, match="set packing=False"):
        own.train()


class StopAt(transformers.TrainerCallback):
    def __init__(self, step):
        self.step = step

    def on_step_end(self, args, state, control, **_):
        control.should_save = control.should_training_stop = state.global_step == self.step


def resumable(folder, plan, rows=30, stop=None, **settings):
    settings = {"num_train_epochs": 3, "gradient_accumulation_steps": 2, **settings}
    options = {"plan": plan, "callbacks": [StopAt(stop)] if stop else []}
    return trainer(
        tiny.model("gpt2"), tiny.arguments(folder, **settings), tiny.dataset(rows), **options
    )


@pytest.mark.parametrize(
    "plan", [PACKED, BUCKETS, bl.Packed(2, 24, num_batches=7)], ids=["packed", "buckets", "drawn"]
)
@pytest.mark.parametrize("epochs", [0.5, 1, 1.5])
def test_a_resumed_run_ends_on_the_same_weights(tmp_path, plan, epochs):
    whole = resumable(tmp_path, plan)
    whole.train()
    stopped = resumable(tmp_path, plan, stop=int(whole.state.max_steps / 3 * epochs))
    stopped.train()
    assert (stopped.state.epoch % 1 == 0) == (epochs == 1)
    assert not torch.equal(stopped.model.lm_head.weight, whole.model.lm_head.weight)
    resumed = resumable(tmp_path, plan, restore_callback_states_from_checkpoint=epochs > 1)
    resumed.train(resume_from_checkpoint=True)
    tiny.assert_same_weights(resumed.model, whole.model, tolerance=0)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"plan": bl.Packed(3, 24)}, "plan"),
        ({"rows": 31}, "rows"),
        ({"data_seed": 5}, "seed"),
        ({"gradient_accumulation_steps": 3}, "gradient_accumulation_steps was 2, and is now 3"),
    ],
)
def test_resuming_with_other_batches_is_refused(tmp_path, changed, message):
    resumable(tmp_path, PACKED, stop=1).train()
    changed = {"plan": PACKED, **changed}
    with pytest.raises(ValueError, match=f"cannot resume .*{message}.* ignore_data_skip=True"):
        resumable(tmp_path, **changed).train(resume_from_checkpoint=True)
    assert (
        resumable(tmp_path, **changed, stop=2, ignore_data_skip=True).train(True).global_step == 2
    )


def test_a_checkpoint_of_the_second_release_resumes(tmp_path):
    resumable(tmp_path, PACKED, stop=1).train()
    (path,) = tmp_path.rglob("trainer_state.json")
    state = json.loads(path.read_text())
    stored = ROOT / "tests/stability/stored/version-2/trainer-callback.json"
    state["stateful_callbacks"]["PlanCheck"] = json.loads(stored.read_text())
    path.write_text(json.dumps(state))
    resumed = resumable(tmp_path, PACKED, stop=2, restore_callback_states_from_checkpoint=True)
    assert resumed.train(resume_from_checkpoint=True).global_step == 2


def test_an_epoch_of_the_second_release_keeps_its_order_however_often_it_is_resumed(tmp_path):
    plan = bl.Buckets(2, mix=[8, 1, 1], num_batches=12)
    parts = [tiny.dataset(rows) for rows in (20, 7, 9)]

    def train(folder, stop, resume):
        arguments = tiny.arguments(folder, num_train_epochs=2)
        own = trainer(tiny.model("gpt2"), arguments, parts, plan=plan, callbacks=[StopAt(stop)])
        own.train(resume_from_checkpoint=resume)
        return own.model

    def resumed(folder, version, stops):
        train(folder, 1, resume=False)
        (path,) = folder.rglob("trainer_state.json")
        state = json.loads(path.read_text())
        record = state["stateful_callbacks"]["PlanCheck"]["args"]["record"]
        record["loader"].update(step=0, version=version)  # 0.2 stored the start of the run, as 1
        path.write_text(json.dumps(state))
        return [train(folder, stop, resume=True) for stop in stops][-1]

    once = resumed(tmp_path / "once", 1, [15])
    tiny.assert_same_weights(resumed(tmp_path / "often", 1, [3, 13, 15]), once, tolerance=0)
    assert not torch.equal(resumed(tmp_path / "new", 3, [15]).lm_head.weight, once.lm_head.weight)


def test_samples_a_second_are_the_rows_that_were_trained(tmp_path):
    arguments = tiny.arguments(tmp_path, max_steps=3, per_device_train_batch_size=100)
    own = trainer(tiny.model(), arguments, tiny.dataset(40), plan=PACKED)
    metrics = own.train().metrics
    loader = bl.Loader({"x": bl.Ragged.from_list(tiny.sequences(40))}, PACKED, seed=arguments.seed)
    rows = sum(len(batch["x_lengths"]) for batch in list(loader)[:3])
    assert metrics["train_samples_per_second"] * metrics["train_runtime"] == pytest.approx(
        rows, 1e-3
    )
    assert (
        own.state.log_history[-1]["train_samples_per_second"] == metrics["train_samples_per_second"]
    )


def test_tokens_seen_leave_out_padding_but_not_the_token_that_pads(tmp_path):
    rows = [[*ids, 0] for ids in tiny.sequences(9)]
    arguments = tiny.arguments(tmp_path, include_num_input_tokens_seen="non_padding")
    own = trainer(tiny.model(), arguments, {"input_ids": rows}, plan=PACKED)
    own.train()
    assert own.state.num_input_tokens_seen == sum(map(len, rows))


def test_predictions_come_in_the_data_sets_order(tmp_path):
    model, dataset = tiny.model().eval(), tiny.dataset(11).shuffle(seed=0)
    own = trainer(model, tiny.arguments(tmp_path, per_device_eval_batch_size=4), None, plan=PACKED)
    logits, labels, _ = own.predict(dataset)
    for ids, found, targets in zip(dataset["input_ids"], logits, labels, strict=True):
        expected = model(torch.tensor([ids])).logits[0].detach()
        np.testing.assert_allclose(found[: len(ids)], expected, atol=1e-5)
        assert targets[targets != -100].tolist() == ids[1:]


@pytest.mark.parametrize("by_batch", [False, True])
def test_metrics_see_each_row_once_in_order(tmp_path, by_batch):
    seen = []

    def metrics(prediction, compute_result=True):
        seen.extend(prediction.label_ids.tolist())
        return {"rows": len(seen)} if compute_result else None

    model = tiny.model("bert", CLASSIFIER, num_labels=11)
    arguments = tiny.arguments(tmp_path, per_device_eval_batch_size=4, batch_eval_metrics=by_batch)
    named = {"held": tiny.dataset(11, label=range(11))}
    own = trainer(model, arguments, None, plan=BUCKETS, compute_metrics=metrics, eval_dataset=named)
    assert own.evaluate()["eval_held_rows"] == 11
    assert seen == list(range(11))


def test_a_model_that_cannot_be_packed_never_trains(tmp_path):
    model = tiny.model("bloom")
    with pytest.raises(ValueError, match=r"BloomForCausalLM .* cannot keep packed sequences apart"):
        trainer(model, tiny.arguments(tmp_path), tiny.dataset(9), plan=PACKED).train()
    tiny.assert_same_weights(model, tiny.model("bloom"), tolerance=0)


def test_packing_passes_its_trial_in_half_precision(tmp_path):
    own = trainer(tiny.model(), tiny.arguments(tmp_path, bf16=True), tiny.dataset(5), plan=PACKED)
    assert np.isfinite(own.train().training_loss)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"plan": 8}, TypeError, "plan must be a plan"),
        ({"plan": PACKED, "data_collator": lambda rows: rows}, ValueError, "<lambda> may do more"),
    ],
)
def test_bad_arguments(tmp_path, options, error, message):
    with pytest.raises(error, match=message):
        trainer(tiny.model(), tiny.arguments(tmp_path), None, **options)


def test_a_collator_that_masks_cannot_be_packed(tmp_path):
    collator = transformers.DataCollatorForLanguageModeling(tiny.tokenizer(mask_token="?"))
    with pytest.raises(ValueError, match="DataCollatorForLanguageModeling masks tokens at random"):
        trainer(tiny.model(), tiny.arguments(tmp_path), None, plan=PACKED, data_collator=collator)
