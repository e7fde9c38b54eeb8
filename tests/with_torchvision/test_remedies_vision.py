"""The advice that errors and `explain()` give about torchvision, followed."""

import pytest
import torch
from torchvision import transforms

import batchloom.torch
from remedies import advises
from support import assert_same
from vision_runs import compare


def test_resizing_a_tensor(vision_set):
    steps = transforms.ToTensor(), transforms.Resize(16, antialias=True)
    compare(vision_set("CIFAR10", *steps), refusal="put it before ToTensor or ToImage")
    compare(vision_set("CIFAR10", *steps[::-1]))


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_a_stock_loader_for_draws_in_workers(vision_set):
    dataset = vision_set("CIFAR10", transforms.RandomHorizontalFlip(), transforms.ToTensor())
    with advises("call batchloom.torch.install() and use the loader itself"):
        batchloom.torch.DataLoader(dataset, num_workers=1).as_stock()

    def batches():
        torch.manual_seed(0)
        iterator = iter(torch.utils.data.DataLoader(dataset, 4, num_workers=1))
        return type(iterator).__module__.partition(".")[0], list(iterator)

    _, expected = batches()
    batchloom.torch.install()
    try:  # as a framework builds the loader again
        assert_same(batches(), ("batchloom", expected))
    finally:
        batchloom.torch.uninstall()
