"""examples/plain_contrastive.py, in the loop that can sleep. DATA holds photos."""

from torch.utils.data import DataLoader

from plain_contrastive import Photos, TwoViews, contrastive_loss, make_model
from training import parse_arguments, train


def main():
    arguments = parse_arguments(__doc__)
    dataset, model = Photos(arguments.data, TwoViews(128)), make_model()
    loader = DataLoader(dataset, 16, True, num_workers=arguments.workers)
    train(model, lambda *views: contrastive_loss(*map(model, views)), loader, arguments)


if __name__ == "__main__":
    main()
