"""A process's findings, for people."""

from collections.abc import Iterator
from textwrap import wrap
from typing import Any

from batchloom._measure.stages import TRANSFORMS
from batchloom._util.terminal import format_count

_WIDTH = 100
_MOST_LINES, _LEAST_SHARE = 5, 0.03  # of the lines that are shown
_SOME_WAITING, _MUCH_WAITING = 0.01, 0.1  # of the run


def format_report(findings: dict[str, Any], *, profile: bool) -> str:
    rank, seconds, loaders = findings["rank"], findings["seconds"], findings["loaders"]
    name = "batchloom run" if rank is None else f"batchloom run, rank {rank}"
    if not loaders:
        return f"{name}: no loader gave a batch\n"
    waited = sum(each["waited"] for each in loaders)
    lines = [f"{name}: {seconds:,.1f} s in all, {waited:,.1f} s of it waiting for batches"]
    for loader in loaders:
        lines += ["", *_about(loader, seconds)]
    notes = [*findings["notes"]]
    slow = [each for each in loaders if each["waited"] > _MUCH_WAITING * seconds]
    if not profile and any(each["not_gathered"] or each["kind"] == "Loader" for each in slow):
        notes.append("batchloom run --profile names the lines that take the time.")
    return "\n".join([*lines, *(f"\n{note}" for note in notes)]) + "\n"


def _about(loader: dict[str, Any], seconds: float) -> Iterator[str]:
    yield f"{loader['place']}: {_setup(loader)}"
    passes = f"{loader['passes']:,} pass{'es' * (loader['passes'] != 1)}"
    share = f"{loader['waited'] / seconds:.0%} of the run, for {_batches(loader['batches'])}"
    yield _row("waited", loader["waited"], f"{share} in {passes}")
    if loader["workers"]:
        yield _row(
            "  of that", loader["waited_at_ends"], "for first batches, and for workers to stop"
        )
    yield from _stages(loader, with_lines=loader["waited"] >= _SOME_WAITING * seconds)
    if (check := loader["check"]) and check["difference"]:
        yield f"  CHECK FAILED, {check['difference']}"
    elif check and check["equal"]:
        yield f"  checked {_batches(check['equal'])}, equal to torch's"
    for advice in loader["advice"]:
        options: Any = {"break_long_words": False, "break_on_hyphens": False}
        yield from wrap(
            advice["text"], _WIDTH, initial_indent="  > ", subsequent_indent="    ", **options
        )


def _stages(loader: dict[str, Any], *, with_lines: bool) -> Iterator[str]:
    work = sum(stage["seconds"] for stage in loader["stages"].values())
    lines = (loader["lines"] or [])[: _MOST_LINES * with_lines]
    for name, stage in loader["stages"].items():
        if stage["by"] or (name == TRANSFORMS and stage["seconds"]):
            yield _row(name, stage["seconds"] if work else None, stage["by"] or "as written")
        for line in lines:
            if line["stage"] == name and line["seconds"] >= _LEAST_SHARE * work:
                words = f"at {line['place']}: {line['source']}".removesuffix(": ")
                row = _row(f"  {line['seconds'] / work:.0%}", line["seconds"], words)
                yield row if len(row) <= _WIDTH or not line["source"] else _cut(row, line["source"])


def _cut(row: str, source: str) -> str:
    """Shortens the source line at the end of a row, and keeps the place before it whole."""
    return row[: max(_WIDTH - 3, len(row) - len(source) + 20)] + "..."


def _setup(loader: dict[str, Any]) -> str:
    parts = [f"{loader['kind']} of {loader['dataset']}"]
    if loader["rows"] is not None:
        parts.append(format_count(loader["rows"], "row"))
    if loader["batch_size"] is not None:
        parts.append(f"batches of {loader['batch_size']:,}")
    worker = "persistent worker" if loader["persistent_workers"] else "worker"
    parts.append(format_count(loader["workers"], worker) if loader["workers"] else "no workers")
    return ", ".join(parts)


def _row(name: str, seconds: float | None, words: str) -> str:
    return f"  {name:<13}{'' if seconds is None else f'{seconds:,.2f} s':>10}  {words}"


def _batches(count: int) -> str:
    return f"{count:,} batch{'' if count == 1 else 'es'}"
