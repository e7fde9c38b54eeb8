from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

_Counts = NDArray[np.int64]
_Weights = NDArray[np.float64]

version: str
compiler: str
simd: str
jpeg: str | None

class Permutation:
    def __init__(self, size: int, seed: int, epoch: int, /) -> None: ...
    def at(self, position: int, /) -> int: ...
    def read(self, first: int, count: int, stride: int, /) -> _Counts: ...

class Order: ...

class Sequential(Order):
    def __init__(self, rows: int, /) -> None: ...

class Shuffled(Order):
    def __init__(self, rows: int, /) -> None: ...

class WeightedDraws(Order):
    def __init__(self, weights: _Weights, draws: int, /) -> None: ...

class WeightedShuffle(Order):
    def __init__(self, weights: _Weights, draws: int, /) -> None: ...

class Plan: ...

class FixedBatches(Plan):
    def __init__(self, order: Order, batch_size: int, drop_last: bool, /) -> None: ...

class MixedBatches(Plan):
    def __init__(
        self, part_sizes: _Counts, weights: _Weights, draws: int, batch_size: int, spread: str, /
    ) -> None: ...

class Grouped(Plan):
    def __init__(
        self,
        labels: _Counts,
        class_sizes: _Counts,
        classes: int,
        per_class: int,
        least_rows: int,
        batches: int,
        drop_last: bool,
        /,
    ) -> None: ...

class ListedBatches(Plan):
    def __init__(
        self, rows: _Counts, offsets: _Counts, largest: int, drop_last: bool, /
    ) -> None: ...

class BlockShuffled(Order):
    def __init__(self, rows: int, block: int, /) -> None: ...

class Budget(Plan):
    def __init__(
        self, nodes: _Counts, edges: _Counts, limits: Sequence[int], shuffle: bool, /
    ) -> None: ...

class BucketColumn:
    def __init__(
        self, lengths: _Counts, pad_multiple: int, budget: int, limit: int, like_key: bool
    ) -> None: ...

class Buckets(Plan):
    def __init__(self, rules: BucketRules, widens: bool = True, recuts: bool = True) -> None: ...
    def group_boundaries(self) -> list[int]: ...
    def buckets(self) -> list[tuple[int, int, int]]: ...

class Packed(Plan):
    def __init__(
        self, lengths: _Counts, policy: OverlongPolicy, batch_size: int, shuffle: bool, /
    ) -> None: ...

class Lanes(Plan):
    def __init__(
        self,
        lengths: _Counts,
        lanes: int,
        window: int,
        ragged_columns: int,
        stream: bool,
        shuffle: bool,
        /,
    ) -> None: ...

class Listed(Plan):
    def __init__(
        self, rows: _Counts, batch_size: int, widths: Sequence[int] = (), ragged_columns: int = 0
    ) -> None: ...

class ListedLanes(Plan):
    def __init__(
        self,
        rows: _Counts,
        lengths: _Counts,
        lanes: int,
        window: int,
        ragged_columns: int,
        replay: bool,
        /,
    ) -> None: ...

class ShardContents:
    def sizes(self) -> list[int]: ...

class ShardRows(ShardContents):
    def __init__(self, rows: _Counts, /) -> None: ...

class ShardChunks(ShardContents):
    def __init__(
        self,
        column: str,
        rows: _Counts,
        frames: _Counts,
        length: int,
        before: int,
        after: int,
        block: int,
        read_offsets: Callable[[int], _Counts],
        /,
    ) -> None: ...

class ShardPacking(ShardContents):
    def __init__(self, lengths: _Counts, policy: OverlongPolicy, rows: _Counts, /) -> None: ...
    def entries(self) -> list[int]: ...

class ShardBuckets(ShardContents):
    def __init__(self, buckets: Buckets, rows: _Counts, /) -> None: ...
    def entries(self) -> list[int]: ...

class ByShard(Plan):
    def __init__(
        self,
        contents: ShardContents,
        part_shards: _Counts,
        blend: Blend | None,
        batch_size: int,
        window: int,
        shuffle: bool,
        drop_last: bool,
        /,
    ) -> None: ...

def steps_for(plan: Plan, ranks: int, by_class: bool = False) -> int: ...

class Epoch:
    def __init__(
        self,
        plan: Plan,
        seed: int = 0,
        number: int = 0,
        rank: int = 0,
        ranks: int = 1,
        earlier: Sequence[tuple[int, int, int]] = (),
        by_class: bool = False,
        fixed_shapes: Sequence[tuple[int, int, Sequence[int]]] = (),
        hosts: int = 1,
    ) -> None: ...
    @property
    def steps(self) -> int: ...
    def stats(
        self, rows: int, ragged: Sequence[tuple[_Counts, int, int]], part_sizes: Sequence[int] = ()
    ) -> dict[str, Any]: ...
    def needs(self, rank: int, first_step: int, /) -> list[tuple[int, int, int]]: ...
    def prepare(self, step: int, /) -> None: ...
    def shape_class(self, step: int, rank: int, /) -> int: ...
    def rows(self, step: int, rank: int, /) -> tuple[list[int], bool]: ...

class ArrayView:
    def __init__(
        self, array: NDArray[Any], swapped: Sequence[tuple[int, int]], mapped: bool
    ) -> None: ...

class MappedFile:
    def __init__(
        self, path: bytes, address: int, size: int, frozen: tuple[int, int, bool] | None, /
    ) -> None: ...

def mapped_file_at(address: int, /) -> MappedFile | None: ...

class FileGuard:
    def __init__(self, files: Sequence[MappedFile], /) -> None: ...
    def check(self) -> None: ...
    def read(self, read: Callable[[], Any], /) -> Any: ...

class Offsets:
    def __init__(self, column: str, chunks: Sequence[OffsetArray], /) -> None: ...

class Kernel: ...

class Dense(Kernel):
    def __init__(self, chunks: Sequence[ArrayView], /) -> None: ...

class Ragged(Kernel):
    def __init__(
        self,
        values: Sequence[ArrayView],
        sequences: Offsets,
        pad_item: bytes,
        pad_multiple: int,
        time_major: bool,
        shift: int,
        pad_left: bool,
        mask: bool,
        cast: ColumnCast | None,
        number: int,
        /,
    ) -> None: ...
    def decoded_by(self, decoder: object, /) -> Ragged: ...

class RowNumbers(Kernel):
    def __init__(self) -> None: ...

class Validity(Kernel):
    def __init__(self) -> None: ...

class Resets(Kernel):
    def __init__(self) -> None: ...

class Segments(Kernel):
    def __init__(self) -> None: ...

class GraphAxis:
    def __init__(
        self, offsets: Offsets, column: str, what: str, padded: int | None, reserved: int, /
    ) -> None: ...

class Joined(Kernel):
    def __init__(
        self, values: Sequence[ArrayView], name: str, axis: GraphAxis, nodes: Offsets | None, /
    ) -> None: ...
    def check_indices(self, graphs: int, /) -> None: ...

class GraphCounts(Kernel):
    def __init__(self, axis: GraphAxis, graphs: GraphAxis, /) -> None: ...

class GraphNumbers(Kernel):
    def __init__(self, axis: GraphAxis, /) -> None: ...

class GraphMask(Kernel):
    def __init__(self, axis: GraphAxis, /) -> None: ...

class Images(Kernel):
    def __init__(self, reader: ImageReader, views: Sequence[ImageView], /) -> None: ...

class ImageView:
    def __init__(
        self,
        size: Sequence[int],
        crop: str,
        flip: bool,
        shorter_side: int,
        resize: Sequence[int],
        padding: int,
        fill: Sequence[int],
        scale: Sequence[float],
        ratio: Sequence[float],
        interpolation: str,
        steps: Sequence[Step],
        view: int,
        matrix: bool,
        channels_last: bool,
        dtype: str,
        white: float,
        means: Sequence[float],
        deviations: Sequence[float],
    ) -> None: ...

def buffers_allocated() -> int: ...

class PoolStatistics:
    @property
    def allocations(self) -> int: ...
    @property
    def in_use(self) -> int: ...
    @property
    def idle_bytes(self) -> int: ...

class Exporter:
    def __init__(
        self,
        name: str,
        dtype: np.dtype[Any],
        rank: int,
        prototype: object,
        convert: Callable[[NDArray[Any]], object] | None,
        allocator: Callable[[list[int]], tuple[object, int]] | None,
        /,
    ) -> None: ...
    def adopt(self, filled: NDArray[Any], /) -> Any: ...
    @property
    def uses_dlpack(self) -> bool: ...
    @property
    def pool(self) -> PoolStatistics: ...

class Cursor:
    step: int
    end: int
    def __init__(self) -> None: ...
    @property
    def finished(self) -> bool: ...
    def advance(self) -> None: ...

class ThreadPolicy:
    def __init__(self, threads: int, use_all: bool, look_ahead: bool) -> None: ...

class ThreadSetup:
    @property
    def workers(self) -> int: ...
    @property
    def depth(self) -> int: ...
    @property
    def look_ahead(self) -> bool: ...

class BatchMaker:
    def __init__(
        self,
        kernels: Sequence[tuple[Kernel, _Counts | None, Sequence[tuple[int, int, int]]]],
        exporters: Sequence[Exporter],
        borrowed: object,
        as_list: bool,
        fixed_shapes: bool,
        files: FileGuard | None,
        /,
    ) -> None: ...
    def shapes(
        self, lines: int, entries: int, widths: Sequence[int], packed: bool, /
    ) -> list[list[int]]: ...
    def take(
        self, indices: Iterable[Any], row_count: int, seed: int, epoch: int, step: int, /
    ) -> Any: ...

_Checks = tuple[tuple[Callable[[], object], object, bool], ...]

def has_changed(checks: _Checks, /) -> bool: ...
def have_same_items(one: object, other: object, /) -> bool: ...

class BatchSource: ...

class StreamSource(BatchSource):
    def __init__(
        self,
        epoch: Epoch,
        first_step: int,
        end_step: int,
        maker: BatchMaker,
        policy: ThreadPolicy,
        checks: _Checks,
        transform: Callable[[Any], object] | None,
        /,
    ) -> None: ...
    @property
    def thread_setup(self) -> ThreadSetup: ...

class GatherSource(BatchSource):
    def __init__(
        self,
        gatherer: tuple[Any, ...],
        draws: _Counts,
        batch_size: int,
        listed: Callable[[], object] | None,
        until: _Checks,
        fall_back: Callable[[_Counts], object],
        /,
    ) -> None: ...

def gather(gatherer: tuple[Any, ...], indices: object, /) -> tuple[bool, bool, Any]: ...

class TensorReader:
    def __init__(
        self, tensor_type: type, shortcut: tuple[int, int, int, int, int, int, int, int] | None, /
    ) -> None: ...
    @property
    def works(self) -> bool: ...
    def reads_directly(self, tensor: object, /) -> bool: ...
    def stated_layout_of(self, tensor: object, /) -> bytes | None: ...
    @property
    def layout_of(self) -> Callable[[object], bytes | None]: ...

def array_layout(array: object, dtype: object, /) -> bytes | None: ...
def columns_of(samples: object, /) -> list[tuple[Any, ...]] | None: ...

class Stacker:
    def __init__(
        self, reader: TensorReader, empty: Callable[[list[int], Any, int], object], threads: int, /
    ) -> None: ...
    def tensors(self, samples: tuple[Any, ...], dtype: object, /) -> Any: ...
    def arrays(self, samples: tuple[Any, ...], dtype: object, /) -> Any: ...
    def scalars(self, samples: tuple[Any, ...], dtype: object, /) -> Any: ...
    def integers(self, samples: tuple[Any, ...], dtype: object, /) -> Any: ...
    def floats(self, samples: tuple[Any, ...], dtype: object, /) -> Any: ...
    def nested(self, samples: tuple[Any, ...], int64: object, float32: object, /) -> Any: ...
    def padded(
        self, samples: tuple[Any, ...], int64: object, width: int, value: int, on_left: bool, /
    ) -> Any: ...

class GraphJoiner:
    def __init__(self, reader: TensorReader, graph_type: type, store_type: type, /) -> None: ...
    def attributes(self, graphs: list[Any], /) -> dict[str, list[Any]] | None: ...
    def join(
        self, tensors: list[Any], along_last: bool, nodes: object, /
    ) -> tuple[Any, Any, Any] | None: ...
    def owners(self, starts: object, graphs: int, /) -> tuple[Any, Any]: ...

class Selection:
    def __init__(self, epoch: Epoch, step: int, /) -> None: ...
    def __getstate__(self) -> tuple[Any, ...]: ...
    def __setstate__(self, state: tuple[Any, ...], /) -> None: ...
    @property
    def rows(self) -> _Counts: ...
    @property
    def in_lanes(self) -> bool: ...
    def row_seeds(
        self, seed: int, epoch: int, source_rows: _Counts, turns: _Counts | None, by_place: bool, /
    ) -> NDArray[np.uint64]: ...
    def batch_seed(self, purpose: int, /) -> NDArray[np.uint64]: ...

class Padder:
    def __init__(
        self, selection: Selection, column: int | None, row_lengths: Sequence[int], /
    ) -> None: ...
    @property
    def shape(self) -> list[int]: ...
    @property
    def lengths(self) -> _Counts: ...
    def put(
        self, entry: int, sequence: NDArray[Any], pad_item: bytes, out: NDArray[Any], /
    ) -> None: ...

class BytePool:
    def __init__(self) -> None: ...
    def empty(self, size: int, /) -> NDArray[np.uint8]: ...

class SharedPool:
    def __init__(self, batches_kept: int, /) -> None: ...
    def empty(self, size: int, /) -> NDArray[np.uint8] | None: ...
    def lend(self, address: int, /) -> tuple[int, int, int] | None: ...
    def end_batch(self) -> None: ...
    def serve_all_pools(self) -> None: ...

class SharedSegment:
    def __init__(self, descriptor: int, /) -> None: ...
    def adopt(self, offset: int, size: int, /) -> NDArray[np.uint8]: ...
    @property
    def finished(self) -> bool: ...
    def close(self) -> None: ...

least_shared_bytes: int

def keep_heap() -> None: ...
def fail_at_exit() -> None: ...

class BatchIterator:
    def __init__(
        self, open_source: Callable[[], BatchSource | Iterator[Any] | None], cursor: Cursor, /
    ) -> None: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> Any: ...

class Tally:
    frames: int
    def __init__(self, frames: int, limit: int, /) -> None: ...
    @property
    def limit(self) -> int: ...

class Watch:
    def __init__(
        self, dicts: Sequence[dict[Any, Any]], arrays: Sequence[NDArray[np.float64]], /
    ) -> None: ...

class FrameQueue:
    batch_size: int
    def __init__(
        self, frames: int, order: Sequence[int], used: int, batch_size: int, cumulative: bool, /
    ) -> None: ...
    def refill(self, order: Sequence[int], /) -> None: ...
    @property
    def used(self) -> int: ...
    @property
    def order(self) -> _Counts: ...

class SystemGroup:
    def __init__(
        self,
        queues: Sequence[FrameQueue],
        first_rows: Sequence[int],
        cumulative_chances: Sequence[float],
        /,
    ) -> None: ...

class FrameDraws:
    def __init__(
        self,
        groups: Sequence[SystemGroup],
        makers: Sequence[BatchMaker],
        group_chances: Sequence[float],
        systems_per_batch: int,
        threads: int,
        watch: Watch,
        look_ahead: bool,
        /,
    ) -> None: ...
    @property
    def outdated(self) -> bool: ...
    @property
    def right_guesses(self) -> int: ...

class FrameSource(BatchSource):
    def __init__(self, draws: FrameDraws, tally: Tally | None, /) -> None: ...

def take_frames(maker: BatchMaker, rows: Sequence[int], threads: int, /) -> dict[str, Any]: ...
def lane_fill(
    arrays: Sequence[Sequence[int]], lanes: Sequence[int], value: float, /
) -> tuple[int, int, int]: ...
def count_windows(lengths: _Counts, limit: int, overlap: int, /) -> _Counts: ...
def list_windows(lengths: _Counts, limit: int, overlap: int, /) -> tuple[_Counts, _Counts]: ...
def longest_within(
    budget: int, most: int, multiples: Sequence[int], quadratic_length: int, /
) -> int: ...

class BucketRules:
    def __init__(
        self,
        columns: Sequence[BucketColumn],
        key: int,
        max_rows: int,
        boundaries: Sequence[int],
        bucket_count: int,
        quadratic_length: int,
        pad_to_boundary: bool,
        overlong: str,
        overlap: int,
        shuffle: bool,
        shards: int,
    ) -> None: ...

def shape_classes(
    plan: Plan, ranks: int, ragged_columns: int, /
) -> list[tuple[int, int, list[int | None]]]: ...

class MixedBuckets(Plan):
    def __init__(
        self,
        rules: BucketRules,
        part_sizes: _Counts,
        part_weights: _Weights,
        row_weights: _Weights,
        by_frames: bool,
        batches: int,
        spread: str,
        recuts: bool,
        /,
    ) -> None: ...
    def boundaries(self) -> list[int]: ...
    def part_entries(self) -> list[int]: ...

class OverlongPolicy:
    def __init__(self, limit: int, overlong: str, overlap: int, /) -> None: ...

class MixedPacked(Plan):
    def __init__(
        self,
        lengths: _Counts,
        policy: OverlongPolicy,
        batch_size: int,
        shuffle: bool,
        part_sizes: _Counts,
        weights: _Weights,
        batches: int,
        spread: str,
        /,
    ) -> None: ...
    def part_entries(self) -> list[int]: ...

class Windows(Plan):
    def __init__(
        self,
        batches: Plan,
        counts: _Counts,
        first_start: int,
        stride: int,
        lengths: Sequence[int],
        pads: bool,
        leads: _Counts,
        /,
    ) -> None: ...

def window_starts() -> Kernel: ...

class ColumnCast:
    def __init__(self, column: str, sources: Sequence[str], dtype: str, /) -> None: ...

class Cast(Kernel):
    def __init__(self, chunks: Sequence[ArrayView], cast: ColumnCast, /) -> None: ...

def convert(values: ArrayView, source: str, dtype: str, out: NDArray[Any], /) -> None: ...

class SourceRows(Kernel):
    def __init__(self) -> None: ...

class ObjectTable:
    def __init__(self, column: str, /) -> None: ...
    def add_objects(self, objects: tuple[Any, ...], /) -> None: ...
    def add_encoded(self, values: ArrayView, offsets: Offsets, is_text: ArrayView, /) -> None: ...
    def take(self, rows: NDArray[np.int64], /) -> list[Any]: ...

class ByteSource:
    def read(self, row: int, signature: bytes, /) -> str | bytes: ...

class ListedBytes(ByteSource):
    def __init__(self, items: list[str | bytes], /) -> None: ...

class JoinedBytes(ByteSource):
    def __init__(
        self,
        size: int,
        rows: tuple[ArrayView, Offsets],
        indexes: tuple[ArrayView, Offsets] | None,
        /,
    ) -> None: ...

class TarBytes(ByteSource):
    def __init__(self, path: str, members: NDArray[np.int64], /) -> None: ...

def tar_header_digest(header: bytes, /) -> int: ...
def index_image(file: bytes, max_pixels: int, /) -> tuple[bytes, bytes]: ...

class ImageReader:
    def __init__(
        self,
        column: str,
        chunks: Sequence[ArrayView | ByteSource],
        decoder: object,
        mode: str,
        max_pixels: int,
        exif: bool,
        cache_bytes: int,
    ) -> None: ...

class Effect:
    @staticmethod
    def brightness(factor: float, /) -> Effect: ...
    @staticmethod
    def contrast(factor: float, /) -> Effect: ...
    @staticmethod
    def saturation(factor: float, /) -> Effect: ...
    @staticmethod
    def sharpness(factor: float, /) -> Effect: ...
    @staticmethod
    def hue(shift: int, /) -> Effect: ...
    @staticmethod
    def grey(channels: int, /) -> Effect: ...
    @staticmethod
    def equalize() -> Effect: ...
    @staticmethod
    def autocontrast() -> Effect: ...
    @staticmethod
    def posterize(bits: int, /) -> Effect: ...
    @staticmethod
    def solarize(threshold: float, /) -> Effect: ...
    @staticmethod
    def solarize_add(amount: int, threshold: int, /) -> Effect: ...
    @staticmethod
    def box_blur(sigma: float, /) -> Effect: ...
    @staticmethod
    def blur(horizontal: Sequence[float], vertical: Sequence[float], /) -> Effect: ...
    @staticmethod
    def warp(
        matrix: Sequence[float], size: tuple[int, int], interpolation: int, fill: Sequence[int], /
    ) -> Effect: ...
    @staticmethod
    def rotate(
        size: tuple[int, int],
        degrees: float,
        expand: bool,
        centre: Sequence[float] | None,
        interpolation: int,
        fill: Sequence[int],
        /,
    ) -> Effect: ...
    def size_after(self, size: tuple[int, int], /) -> tuple[int, int]: ...
    def apply(self, pixels: NDArray[np.uint8], /) -> NDArray[np.uint8]: ...

# One of a palette's extra items, or three levels.
_Fill = int | Sequence[int]

class Palette:
    def __init__(self, items: NDArray[Any], /) -> None: ...

class Operations:
    def __init__(self, height: int, width: int, channels: int, /) -> None: ...
    def __len__(self) -> int: ...
    @property
    def height(self) -> int: ...
    @property
    def width(self) -> int: ...
    @property
    def channels(self) -> int: ...
    def crop(self, top: int, left: int, height: int, width: int, /) -> None: ...
    def pad(
        self, left: int, top: int, right: int, bottom: int, mode: int, fill: _Fill, /
    ) -> None: ...
    def flip(self, vertical: bool, /) -> None: ...
    def resize(self, height: int, width: int, interpolation: int, order: int, /) -> None: ...
    def effect(self, effect: Effect, /) -> None: ...
    def erase(self, top: int, left: int, height: int, width: int, fill: _Fill, /) -> None: ...
    def paint(
        self, source: object, palette: Palette | None = None, channels_last: bool = False
    ) -> NDArray[Any]: ...

_Lengths = tuple[int, int]
_Pair = tuple[float, float]
_Resampling = tuple[int, Sequence[int]]

class Step:
    @staticmethod
    def flip(vertical: bool, /) -> Step: ...
    @staticmethod
    def pad(
        sides: Sequence[int], at_least: _Lengths, mode: int, fill: int | Sequence[int], /
    ) -> Step: ...
    @staticmethod
    def center_crop(size: _Lengths, fill: int | Sequence[int], /) -> Step: ...
    @staticmethod
    def random_crop(size: _Lengths, dialect: int, /) -> Step: ...
    @staticmethod
    def resize(size: _Lengths, filter: tuple[int, int], /) -> Step: ...
    @staticmethod
    def resize_to_fit(shorter: int, longest: int, filter: tuple[int, int], /) -> Step: ...
    @staticmethod
    def random_resized_crop(
        size: _Lengths, filter: tuple[int, int], scale: _Pair, log_ratio: _Pair, ratio: _Pair, /
    ) -> Step: ...
    @staticmethod
    def random_rotation(
        degrees: _Pair, expand: bool, centre: _Pair | None, resampling: _Resampling, /
    ) -> Step: ...
    @staticmethod
    def random_affine(
        degrees: _Pair,
        shift: _Pair | None,
        scale: _Pair | None,
        shear_x: _Pair | None,
        shear_y: _Pair | None,
        centre: _Pair | None,
        resampling: _Resampling,
        /,
    ) -> Step: ...
    @staticmethod
    def effect(effect: Effect, /) -> Step: ...
    @staticmethod
    def color_jitter(factors: Sequence[_Pair | None], /) -> Step: ...
    @staticmethod
    def random_box_blur(sigma: _Pair, /) -> Step: ...
    @staticmethod
    def random_blur(kernel: _Lengths, sigma: _Pair, dialect: int, /) -> Step: ...
    @staticmethod
    def random_erasing(
        scale: _Pair, log_ratio: _Pair, fill: int | Sequence[int] | None, /
    ) -> Step: ...
    @staticmethod
    def distortion(
        kind: int,
        magnitudes: Sequence[float],
        bin: int | None,
        relative: bool,
        resampling: _Resampling,
        dialect: int,
        /,
    ) -> Step: ...
    @staticmethod
    def random_apply(chance: float, steps: Sequence[Step], /) -> Step: ...
    @staticmethod
    def random_choice(
        branches: Sequence[Sequence[Step]], weights: Sequence[float], dialect: int, /
    ) -> Step: ...
    @staticmethod
    def sub_policy(first: Step, second: Step, /) -> Step: ...

class VisionRecipe:
    def __init__(self, steps: Sequence[Step], palette: Palette | None, /) -> None: ...
    def draw(
        self,
        operations: Operations,
        state: NDArray[np.uint8],
        uniform_rule: tuple[bool, bool],
        oracle: object,
        /,
    ) -> None: ...

def transform_images(
    exporter: Exporter,
    parts: Sequence[tuple[VisionRecipe, NDArray[np.uint8] | None]],
    part_numbers: NDArray[np.int64],
    rows: NDArray[np.int64],
    paths: Sequence[bytes],
    max_pixels: int,
    decode: Callable[[str, str, str], tuple[NDArray[np.uint8], bool]],
    threads: int,
    state: NDArray[np.uint8],
    uniform_rule: tuple[bool, bool],
    oracle: object,
    /,
) -> Any: ...

class SparseRows:
    def __init__(
        self,
        chunks: Sequence[tuple[ArrayView, ArrayView, str]],
        offsets: Offsets,
        width: int,
        cast: ColumnCast | None,
        /,
    ) -> None: ...

class Csr(Kernel):
    def __init__(self, rows: SparseRows, /) -> None: ...

class Densified(Kernel):
    def __init__(self, rows: SparseRows, /) -> None: ...

class OffsetArray:
    def __init__(self, offsets: ArrayView, values: int, value_bytes: int, /) -> None: ...

class Blend:
    def __init__(
        self,
        weights: _Weights,
        per_epoch: int,
        round: int,
        hand: int,
        spread: str,
        shuffle: bool,
        origin: tuple[int, int, int, Sequence[int]] | None,
        /,
    ) -> None: ...
    def before(self, seed: int, epoch: int, position: int, /) -> tuple[int, list[int]]: ...

class BlendedRows(Order):
    def __init__(
        self, blend: Blend, part_sizes: _Counts, shuffle: bool, first_epoch: int | None, /
    ) -> None: ...

class Suffix(Order):
    def __init__(self, whole: Order, skipped: int, /) -> None: ...

class Corpora:
    def __init__(
        self,
        column: str,
        chunks: Sequence[OffsetArray],
        part_sizes: _Counts,
        block: int,
        borrowed: object,
        /,
    ) -> None: ...
    def parts(self) -> list[tuple[int, int]]: ...

class Chunks(Plan):
    def __init__(
        self,
        corpora: Corpora,
        blend: Blend | None,
        batch_size: int,
        length: int,
        before: int,
        after: int,
        shuffle: bool,
        skipped: int,
        first_pass: int,
    ) -> None: ...

class EpochAhead:
    def __init__(
        self,
        plan: Plan,
        seed: int,
        number: int,
        rank: int,
        ranks: int,
        earlier: Sequence[tuple[int, int, int]],
        by_class: bool,
        fixed_shapes: Sequence[tuple[int, int, Sequence[int]]],
        hosts: int,
        /,
    ) -> None: ...
    def wait(self) -> Epoch | None: ...

class Progress:
    def __init__(self) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...
    @property
    def stage(self) -> str: ...
    @property
    def share(self) -> float: ...
