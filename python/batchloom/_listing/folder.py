"""The suffixes of images and of audio, and finding the images of a folder."""

import os

from batchloom._util.paths import files_under, is_visible

EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
AUDIO_EXTENSIONS = (".wav", ".flac", ".sph", ".mp3", ".opus", ".ogg")


def scan_folder(root: str) -> dict[str, list[str]]:
    """The images of each class, in the order of torchvision's ImageFolder, less hidden ones."""
    with os.scandir(root) as entries:
        classes = sorted(each.name for each in entries if each.is_dir() and is_visible(each.name))
    if not classes:
        raise FileNotFoundError(f"{root} has no folders; it needs one for each class")
    found = {}
    for name in classes:
        files = files_under(os.path.join(root, name))  # noqa: PTH118, which keeps the spelling
        found[name] = [each for each in files if each.lower().endswith(EXTENSIONS)]
        if not found[name]:
            raise FileNotFoundError(
                f"the class folder {name!r} in {root} has no {' '.join(EXTENSIONS)} file"
            )
    return found
