"""Ways to give shuffled, normalised random crops. Each returns an epoch function."""

import torch
from torch.utils.data import DataLoader, Dataset

SIDE, BATCH_SIZE = 128, 12


def image_folder(folder, workers):
    from torchvision import datasets, transforms

    steps = [transforms.RandomCrop(SIDE), transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]
    return _shuffled(datasets.ImageFolder(folder, transforms.Compose(steps)), workers)


def transformed_array(pixels, workers):
    return _shuffled(_Transformed(pixels), workers)


def mlx_images(paths):
    import mlx.data

    buffer = mlx.data.buffer_from_vector([{"image": path.encode()} for path in paths])

    def epoch():
        images = buffer.shuffle().to_stream().load_image("image")
        crops = images.image_random_crop("image", SIDE, SIDE)
        for batch in crops.batch(BATCH_SIZE).prefetch(4, 2):
            yield [torch.from_numpy(batch["image"]).permute(0, 3, 1, 2).contiguous() / 127.5 - 1]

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
