"""The `utils` module of HiDDeN, the image watermarking network."""

from batchloom.compat.hidden._images import image_to_tensor, save_images, tensor_to_image
from batchloom.compat.hidden._loaders import get_data_loaders
from batchloom.compat.hidden._runs import (
    create_folder_for_run,
    last_checkpoint_from_folder,
    load_last_checkpoint,
    load_options,
    log_print_helper,
    log_progress,
    model_from_checkpoint,
    print_progress,
    save_checkpoint,
    sorted_nicely,
    write_losses,
)

__all__ = [
    "create_folder_for_run",
    "get_data_loaders",
    "image_to_tensor",
    "last_checkpoint_from_folder",
    "load_last_checkpoint",
    "load_options",
    "log_print_helper",
    "log_progress",
    "model_from_checkpoint",
    "print_progress",
    "save_checkpoint",
    "save_images",
    "sorted_nicely",
    "tensor_to_image",
    "write_losses",
]
