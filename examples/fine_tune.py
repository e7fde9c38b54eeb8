"""Fine-tunes a pretrained language model on the paragraphs of a text, packed without padding.

Two lines differ from a script for transformers' own trainer: the import of `Trainer`, and `plan=`.

python examples/fine_tune.py
python examples/fine_tune.py text.txt --steps 100
torchrun --nproc-per-node 2 examples/fine_tune.py text.txt
"""

import argparse
import random
import tempfile
from pathlib import Path

from datasets import Dataset
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    TrainingArguments,
)

import batchloom as bl
from batchloom.transformers import Trainer

LENGTH, HELD_OUT = 256, 32


def made_up_text() -> str:
    """Speeches of very unequal lengths."""
    choose = random.Random(0)
    speakers, things = ["KING", "FOOL", "NURSE"], ["crown", "horse", "ghost", "letter", "storm"]
    speeches = []
    for _ in range(400):
        count = 1 + int(choose.lognormvariate(0, 1))
        lines = [f"I prithee, bring the {choose.choice(things)} to me." for _ in range(count)]
        speeches.append("\n".join([f"{choose.choice(speakers)}:", *lines]))
    return "\n\n".join(speeches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", type=Path, help="the default is made-up text")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--out", help="a folder for the model and its checkpoints")
    parser.add_argument("--resume", action="store_true", help="from the last checkpoint in --out")
    arguments = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    text = arguments.text.read_text(encoding="utf-8") if arguments.text else made_up_text()
    paragraphs = Dataset.from_dict({"text": [each for each in text.split("\n\n") if each.strip()]})
    data = paragraphs.map(
        lambda rows: tokenizer(rows["text"], truncation=True, max_length=LENGTH), batched=True
    ).train_test_split(HELD_OUT, seed=0)

    with tempfile.TemporaryDirectory() as scratch:
        trainer = Trainer(
            AutoModelForCausalLM.from_pretrained(arguments.model),
            TrainingArguments(
                arguments.out or scratch,
                max_steps=arguments.steps,
                learning_rate=2e-4,
                save_strategy="steps" if arguments.out else "no",
                save_steps=100,
            ),
            data_collator=DataCollatorForLanguageModeling(tokenizer, mlm=False),
            train_dataset=data["train"],
            eval_dataset=data["test"],
            plan=bl.Packed(2, LENGTH),
        )
        before = trainer.evaluate()["eval_loss"]
        speed = trainer.train(arguments.resume).metrics["train_samples_per_second"]
        after = trainer.evaluate()["eval_loss"]
    if trainer.is_world_process_zero():
        print(f"held-out loss {before:.3f} -> {after:.3f}, at {speed:.1f} paragraphs a second")


if __name__ == "__main__":
    main()
