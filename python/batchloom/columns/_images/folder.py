"""Finding the image files of a folder."""

import os

EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def scan_folder(root: str) -> dict[str, list[str]]:
    """The images of each class, in the order of torchvision's ImageFolder, less hidden ones."""
    with os.scandir(root) as entries:
        classes = sorted(entry.name for entry in entries if entry.is_dir() and _visible(entry.name))
    if not classes:
        raise FileNotFoundError(f"{root} has no folders; it needs one for each class")
    found = {name: _images_under(os.path.join(root, name)) for name in classes}  # noqa: PTH118
    for name, paths in found.items():
        if not paths:
            raise FileNotFoundError(
                f"the class folder {name!r} in {root} has no {' '.join(EXTENSIONS)} file"
            )
    return found


def _visible(name: str) -> bool:
    return not name.startswith(".")


def _images_under(top: str) -> list[str]:
    def fail(error: OSError) -> None:
        raise error

    listing = {}
    for folder, subfolders, files in os.walk(top, onerror=fail, followlinks=True):
        subfolders[:] = filter(_visible, subfolders)
        listing[folder] = [name for name in files if name.lower().endswith(EXTENSIONS)]
    return [
        os.path.join(folder, name)  # noqa: PTH118
        for folder in sorted(listing)
        for name in sorted(filter(_visible, listing[folder]))
    ]
