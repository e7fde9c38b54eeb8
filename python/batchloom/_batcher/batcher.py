from collections.abc import Callable, Container, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, NamedTuple

from batchloom import _core
from batchloom._arrays.keepalive import ChangeCheck, KeepAlive
from batchloom._batcher.csr import csr_exporter
from batchloom._batcher.iterator import BatchIterator
from batchloom._batcher.targets import find_target
from batchloom._batcher.targets.target import Target
from batchloom._batcher.threads import Threads
from batchloom._schema.fields import BuildContext, Kernel, Resident
from batchloom._util.checks import naming
from batchloom.columns import Table

if TYPE_CHECKING:
    from batchloom._batcher.fetching import Stretch

Batch = dict[str, Any]

_ON_REQUEST = Threads(1, look_ahead=False)


class _Built(NamedTuple):
    """Native kernels, and how to tell that the memory which they read is still the caller's."""

    maker: _core.BatchMaker
    look_ahead: bool
    batch_checks: tuple[ChangeCheck, ...]
    pass_checks: tuple[ChangeCheck, ...]
    files: _core.FileGuard | None


class Batcher:
    """Turns rows of a table into batches. It builds its kernels once, unless a tensor moves.

    Args:
        generated: Kernels for further keys, such as `index`.
        as_numpy: Keys that ignore the target.
        as_list: Whether a batch is a list of its values, and not a dict.
        fixed_shapes: Whether its epochs pad their batches to fixed shapes.
        transform: Called on each batch, whose result takes its place.
        tensors_checked: Whether its owner checks before each batch that no tensor has moved.
    """

    def __init__(
        self,
        table: Table,
        target: Target,
        generated: Sequence[Kernel] = (),
        *,
        threads: Threads = _ON_REQUEST,
        as_numpy: Container[str] = (),
        as_list: bool = False,
        fixed_shapes: bool = False,
        transform: Callable[[Any], Any] | None = None,
        tensors_checked: bool = False,
    ) -> None:
        self.table, self.target, self._threads, self._as_list = table, target, threads, as_list
        self._transform, self._tensors_checked = transform, tensors_checked
        stored_rows, by_column = table.stored_rows(), table.kernels()
        self._kernels = [
            (name, kernel, stored_rows[name]) for name, own in by_column.items() for kernel in own
        ]
        # Each column's keys, in order, and then those of no column.
        self.keys = [
            (name, [field.name for kernel in own for field in kernel.outputs])
            for name, own in [*by_column.items(), (None, generated)]
        ]
        self._kernels += [(each.outputs[0].name, each, table.source_rows) for each in generated]
        self._built: _Built | None = None
        self.is_remote = any(kernel.resident for _, kernel, _ in self._kernels)
        self._stretch: Stretch | None = None
        self._fixed_shapes = fixed_shapes
        # By key, the kernels whose first axis depends on which rows a batch has.
        self.varying = {f.name: k for _, k, _ in self._kernels if k.largest for f in k.outputs}

        numpy = find_target("numpy")
        self.fields = [field for _, kernel, _ in self._kernels for field in kernel.outputs]
        self.layout = [
            (field, numpy if field.rank == 0 or field.finish or field.name in as_numpy else target)
            for field in self.fields
        ]
        self.exporters = self._new_exporters()

    def over(self, stretch: "Stretch") -> "Batcher":
        """A batcher of the remote shards that are open now, which shares this one's pools."""
        own = copy(self)
        own._stretch, own._built = stretch, None
        own._build()  # now, so that a shard's error is not taken for a batch's
        return own

    def end(self, epoch: _core.Epoch) -> int:
        """The step before which its batches end: the last, or where other shards are needed."""
        return self._stretch.end if self._stretch else epoch.steps

    def maker(self) -> _core.BatchMaker:
        """The native maker of batches, to use at once, or for good if the table has no tensors."""
        return self._build().maker

    def source(
        self, epoch: _core.Epoch, first_step: int, transform: Callable[[Any], Any] | None = None
    ) -> _core.StreamSource:
        """The batches of an epoch, from this step on. `transform` replaces the batcher's own."""
        maker, look_ahead, checks, _, files = self._build()
        if files is not None:
            files.check()
        policy = _core.ThreadPolicy(self._threads.limit, self._threads.use_all, look_ahead)
        transform = self._transform if transform is None else transform
        end = self.end(epoch)
        return _core.StreamSource(epoch, first_step, end, maker, policy, checks, transform)

    def batches(self, epoch: _core.Epoch, first_step: int) -> BatchIterator:
        """An iterator over the batches of `source`, which counts its own steps."""
        cursor = _core.Cursor()
        cursor.step, cursor.end = first_step, self.end(epoch)
        return BatchIterator(lambda: self.source(epoch, cursor.step), cursor)

    def run(self, plan: _core.Plan, *, seed: int = 0, epoch: int = 0) -> BatchIterator:
        """All the batches of a plan whose order is already drawn. The seed is for augmentations."""
        return self.batches(_core.Epoch(plan, seed, epoch), 0)

    def take(self, rows: Any, *, seed: int = 0, epoch: int = 0, step: int = 0) -> Any:
        """One batch now, augmented as `run` would. The rows are checked, and may be negative."""
        built = self._built
        if built is None or (built.batch_checks and _core.has_changed(built.batch_checks)):
            built = self._build()
        batch = built.maker.take(rows, self.table.rows, seed, epoch, step)
        return batch if self._transform is None else self._transform(batch)

    def _new_exporters(self) -> list[_core.Exporter]:
        exporters = {}
        for field, target in self.layout:
            with naming(f"column {field.name!r}"):
                if field.name in exporters:
                    raise ValueError("the loader adds a key of this name; rename the column")
                width = field.csr_width
                exporters[field.name] = (
                    target.exporter(field) if width is None else csr_exporter(field, width, target)
                )
        return list(exporters.values())

    def _build(self) -> _Built:
        """The kernels. With no stretch, a remote column's know only the shapes of a batch."""
        if self._built is not None and not _core.has_changed(self._built.pass_checks):
            return self._built
        alive = KeepAlive(
            look_ahead=self._threads.look_ahead, tensors_checked=self._tensors_checked
        )
        context, kernels = BuildContext(alive, {}), []
        exporters = {f.name: each for f, each in zip(self.fields, self.exporters, strict=True)}
        for name, kernel, row_map in self._kernels:
            with naming(f"column {name!r}"):
                own, runs = Resident(kernel, ())
                if self._stretch and kernel.resident:
                    own, runs = alive.keep(kernel.resident(self._stretch.opened))
                    for field in own.outputs:
                        if field.finish:  # which looks its values up in these shards
                            exporters[field.name] = find_target("numpy").exporter(field)
                kernels.append((own.build(context), alive.keep(row_map), runs))
        alive.keep(self._stretch)
        files = alive.guard()
        maker = _core.BatchMaker(
            kernels, [*exporters.values()], alive.owners, self._as_list, self._fixed_shapes, files
        )
        checks = tuple(alive.batch_checks), tuple(alive.pass_checks)
        self._built = _Built(maker, alive.look_ahead, *checks, files)
        return self._built
