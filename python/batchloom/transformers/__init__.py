"""Plans for Hugging Face's models and trainers."""

from batchloom._stored.pickles import publish
from batchloom._util.optional import require

for _library in ("torch", "transformers", "accelerate"):
    require(_library, "batchloom.transformers", "transformers")

from batchloom.transformers._loader import loader_for  # noqa: E402
from batchloom.transformers._trainer import Trainer, TrainerMixin  # noqa: E402

__all__ = ["Trainer", "TrainerMixin", "loader_for"]

publish(globals(), __all__)
