"""Ways to give shuffled, normalised crops. Each returns an epoch function.

The recipes are "crop", a random crop of 128; "train", RandomResizedCrop(224) and a flip; and
"validate", Resize(256) and CenterCrop(224). A peer that can resize without antialiasing does so.
"""

import math
import random
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

SIDE, BATCH_SIZE, THREADS = 128, 12, 2
RESIZED, SHORTER = 224, 256
SCALE, RATIO = (0.08, 1.0), (3 / 4, 4 / 3)
CIFAR_BATCH_SIZE, CIFAR_PADDING = 128, 4


def torchvision_steps(transforms, recipe):
    return {
        "crop": [transforms.RandomCrop(SIDE)],
        "train": [transforms.RandomResizedCrop(RESIZED), transforms.RandomHorizontalFlip()],
        "validate": [transforms.Resize(SHORTER), transforms.CenterCrop(RESIZED)],
    }[recipe]


def image_folder(folder, workers, recipe="crop"):
    from torchvision import datasets, transforms

    steps = torchvision_steps(transforms, recipe)
    steps += [transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]
    return _shuffled(datasets.ImageFolder(folder, transforms.Compose(steps)), workers)


def transformed_array(pixels, workers):
    return _shuffled(_Transformed(pixels), workers)


def decode_jpeg(paths, recipe):
    from torchvision import io
    from torchvision.transforms import v2

    transform = v2.Compose(torchvision_steps(v2, recipe))

    def load(path):
        return transform(io.decode_jpeg(io.read_file(path), io.ImageReadMode.RGB)).numpy()

    return _on_threads(paths, load)


def simplejpeg_with_opencv(paths, recipe, batch_size=BATCH_SIZE):
    import cv2
    import simplejpeg

    cv2.setNumThreads(0)

    def load(path):
        image = simplejpeg.decode_jpeg(Path(path).read_bytes())
        top, left, height, width = box_of(*image.shape[:2], recipe)
        image = image[top : top + height, left : left + width]
        if recipe != "crop":
            image = cv2.resize(image, (RESIZED, RESIZED))
        if recipe == "train" and random.random() < 0.5:
            image = cv2.flip(image, 1)
        return cv2.split(image)

    return _on_threads(paths, load, batch_size)


def dali(paths, recipe, batch_size=BATCH_SIZE):
    from nvidia.dali import fn, pipeline_def

    @pipeline_def(batch_size=batch_size, num_threads=THREADS, device_id=None)
    def pipeline():
        files, _ = fn.readers.file(files=paths, shuffle_after_epoch=True)
        last = {}
        if recipe == "crop":
            x, y = (fn.random.uniform(range=(0, 1)) for _ in "xy")
            images = fn.decoders.image_crop(files, crop=(SIDE, SIDE), crop_pos_x=x, crop_pos_y=y)
        elif recipe == "train":
            boxes = fn.decoders.image_random_crop(
                files, random_area=SCALE, random_aspect_ratio=RATIO
            )
            images = fn.resize(boxes, size=(RESIZED, RESIZED), antialias=False)
            last = {"mirror": fn.random.coin_flip()}
        else:
            images = fn.resize_crop_mirror(
                fn.decoders.image(files),
                resize_shorter=SHORTER,
                crop=(RESIZED, RESIZED),
                antialias=False,
            )
        return fn.crop_mirror_normalize(images, mean=127.5, std=127.5, **last)

    return _dali_epochs(pipeline(), len(paths) // batch_size)


def tf_data(paths, recipe):
    import tensorflow as tf

    def load(path):
        file = tf.io.read_file(path)
        shape = tf.io.extract_jpeg_shape(file)
        if recipe == "crop":
            corner = tf.random.uniform([2], 0, 2**30, tf.int32) % (shape[:2] - SIDE + 1)
            box = [corner, [SIDE, SIDE]]
        elif recipe == "train":
            corner, size, _ = tf.image.sample_distorted_bounding_box(
                shape,
                tf.zeros([1, 0, 4]),
                min_object_covered=0,
                aspect_ratio_range=RATIO,
                area_range=SCALE,
                use_image_if_no_bounding_boxes=True,
            )
            box = [corner[:2], size[:2]]
        else:
            side = tf.reduce_min(shape[:2]) * RESIZED // SHORTER
            box = [(shape[:2] - side) // 2, [side, side]]
        image = tf.io.decode_and_crop_jpeg(file, tf.concat(box, 0), channels=3)
        if recipe != "crop":
            image = tf.image.resize(image, (RESIZED, RESIZED))
        if recipe == "train":
            image = tf.image.random_flip_left_right(image)
        return tf.transpose(tf.cast(image, tf.float32), (2, 0, 1)) * (1 / 127.5) - 1

    files = tf.data.Dataset.from_tensor_slices(paths).shuffle(len(paths))
    batches = files.map(load, THREADS, deterministic=False).batch(BATCH_SIZE).prefetch(2)
    return lambda: ([torch.from_dlpack(batch)] for batch in batches)


def mlx_images(paths, recipe):
    import mlx.data

    buffer = mlx.data.buffer_from_vector([{"image": path.encode()} for path in paths])

    def epoch():
        images = buffer.shuffle().to_stream().load_image("image")
        if recipe == "crop":
            crops = images.image_random_crop("image", SIDE, SIDE)
        elif recipe == "train":
            boxes = images.image_random_area_crop("image", SCALE, RATIO)
            crops = boxes.image_resize("image", RESIZED, RESIZED).image_random_h_flip("image", 0.5)
        else:
            smaller = images.image_resize_smallest_side("image", SHORTER)
            crops = smaller.image_center_crop("image", RESIZED, RESIZED)
        for batch in crops.batch(BATCH_SIZE).prefetch(4, THREADS):
            yield [normalised(batch["image"].transpose(0, 3, 1, 2))]

    return epoch


OF_FILES = {
    "DALI": dali,
    "tf.data": tf_data,
    "mlx-data": mlx_images,
    "simplejpeg with OpenCV": simplejpeg_with_opencv,
    "torchvision's decode_jpeg": decode_jpeg,
}


def batched_numpy(pixels, side, batch_size, padding=0):
    """One gather for each batch, from a channels-first copy. With padding it also flips."""
    padded = _padded(pixels, padding).transpose(0, 3, 1, 2).copy()
    windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side), (2, 3))
    generator = np.random.default_rng(0)

    def epoch():
        order = generator.permutation(len(pixels))
        for first in range(0, len(order), batch_size):
            rows = order[first : first + batch_size]
            top, left = generator.integers(windows.shape[2:4], size=(len(rows), 2)).T
            crops = windows[rows, :, top, left]
            if padding:
                flipped = generator.random(len(rows)) < 0.5
                crops[flipped] = crops[flipped, :, :, ::-1]
            yield [normalised(crops)]

    return epoch


def dali_on_array(pixels, side, batch_size, padding=0):
    """It reads the images in place. With padding it also flips."""
    from nvidia.dali import fn, pipeline_def

    padded, steps = list(_padded(pixels, padding)), len(pixels) // batch_size

    def shuffled():
        while True:
            order = np.random.permutation(len(padded))[: steps * batch_size]
            for rows in order.reshape(steps, -1).tolist():
                yield [padded[row] for row in rows]

    @pipeline_def(batch_size=batch_size, num_threads=THREADS, device_id=None)
    def pipeline():
        return fn.crop_mirror_normalize(
            fn.external_source(shuffled(), layout="HWC", no_copy=True),
            crop=(side, side),
            crop_pos_x=fn.random.uniform(range=(0, 1)),
            crop_pos_y=fn.random.uniform(range=(0, 1)),
            mirror=fn.random.coin_flip() if padding else 0,
            mean=127.5,
            std=127.5,
        )

    return _dali_epochs(pipeline(), steps)


def _dali_epochs(pipeline, steps):
    pipeline.build()
    return lambda: (
        [torch.from_numpy(np.asarray(pipeline.run()[0].as_tensor()))] for _ in range(steps)
    )


def _padded(pixels, padding):
    return np.pad(pixels, [(0, 0), (padding, padding), (padding, padding), (0, 0)])


def box_of(height, width, recipe):
    rows = columns = SIDE if recipe == "crop" else min(height, width) * RESIZED // SHORTER
    if recipe == "validate":
        return (height - rows) // 2, (width - columns) // 2, rows, columns
    for _ in range(10 if recipe == "train" else 0):
        area = height * width * random.uniform(*SCALE)
        ratio = math.exp(random.uniform(*map(math.log, RATIO)))
        tried = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if tried[0] <= height and tried[1] <= width:
            rows, columns = tried
            break
    return random.randint(0, height - rows), random.randint(0, width - columns), rows, columns


def normalised(levels):
    batch = np.multiply(levels, np.float32(1 / 127.5), dtype=np.float32, order="C")
    batch -= 1
    return torch.from_numpy(batch)


def _on_threads(paths, load, batch_size=BATCH_SIZE):
    """Each thread makes whole batches. The decoders release the GIL."""
    pool = ThreadPoolExecutor(THREADS)

    def make(own):
        return [normalised(np.array([load(path) for path in own]))]

    def epoch():
        order, ahead = random.sample(paths, len(paths)), deque()
        for first in range(0, len(order), batch_size):
            ahead.append(pool.submit(make, order[first : first + batch_size]))
            if len(ahead) > THREADS:
                yield ahead.popleft().result()
        yield from (batch.result() for batch in ahead)

    return epoch


class _Transformed(Dataset):
    def __init__(self, pixels):
        from torchvision import transforms

        self.images = torch.from_numpy(pixels).permute(0, 3, 1, 2)
        steps = [transforms.RandomCrop(SIDE), transforms.ConvertImageDtype(torch.float32)]
        self.transform = transforms.Compose([*steps, transforms.Normalize(0.5, 0.5)])

    def __len__(self):
        return len(self.images)

    def __getitem__(self, row):
        return self.transform(self.images[row]), 0


def _shuffled(dataset, workers):
    options = {"num_workers": workers, "persistent_workers": workers > 0}
    return DataLoader(dataset, BATCH_SIZE, shuffle=True, **options).__iter__
