import re

import pytest

pytest.importorskip("datasets")
pytest.importorskip("transformers")
import tiny_models as tiny

import fine_tune


def held_out_losses(monkeypatch, capsys, *arguments):
    monkeypatch.setattr("sys.argv", ["fine_tune.py", *map(str, arguments)])
    fine_tune.main()
    return map(float, re.search(r"held-out loss (\S+) -> (\S+),", capsys.readouterr().out).groups())


@pytest.fixture(autouse=True)
def _few_tokens(monkeypatch):
    monkeypatch.setattr(fine_tune, "LENGTH", 32)
    monkeypatch.setattr(fine_tune, "HELD_OUT", 4)


def test_a_pretrained_model_learns_made_up_text(monkeypatch, capsys):
    before, after = held_out_losses(monkeypatch, capsys, "--steps=2")
    assert after < 0.9 * before


def test_a_new_model_learns_real_text(monkeypatch, capsys, reference, tmp_path):
    tokenizer = tiny.tokenizer()
    tokenizer.save_pretrained(tmp_path)
    tiny.model("gpt2", vocab_size=len(tokenizer)).save_pretrained(tmp_path)
    (tmp_path / "text").write_bytes((reference / "data/text/shakespeare.txt").read_bytes()[:20_000])
    before, after = held_out_losses(monkeypatch, capsys, tmp_path / "text", "--model", tmp_path)
    assert after < before
