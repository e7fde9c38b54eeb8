"""The advice that errors and `explain()` give about torchvision, followed."""

from torchvision import transforms

from vision_runs import compare


def test_resizing_a_tensor(vision_set):
    steps = transforms.ToTensor(), transforms.Resize(16, antialias=True)
    compare(vision_set("CIFAR10", *steps), refusal="put it before ToTensor or ToImage")
    compare(vision_set("CIFAR10", *steps[::-1]))
