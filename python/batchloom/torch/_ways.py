"""Who does the work of each stage, for the report of `batchloom run`."""

from batchloom._measure.stages import Ways
from batchloom.torch._fast_path import Job
from batchloom.torch._stage import Stages


def ways_of(
    job: Job, stages: Stages, refusal: str | None, fused: str | None, *, in_bulk: bool
) -> Ways:
    """The arguments are those of `explanation`."""
    transfer = "shared buffers" if job.in_worker else None
    if refusal is None:
        slowly = ", of indices from a Python sampler" * (not in_bulk and not job.in_worker)
        return Ways(f"C++ gathers whole batches{slowly}", transfer=transfer)
    loads, collates = stages.are_ours()
    loading = "C++ makes the samples" if loads else "the dataset's own code"
    collating = getattr(job.collate_fn, "__name__", type(job.collate_fn).__name__)
    if not_collated := stages.refusals()[1]:
        collating += f", since {not_collated}"
    return Ways(loading, fused, "C++" if collates else collating, transfer, refusal)
