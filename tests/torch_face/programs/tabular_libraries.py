"""Trains with pytorch-tabnet and skorch, which make their own loaders. It knows nothing of ours."""

import argparse

import numpy as np
import torch
from torch import nn


def tabnet(x, y, epochs):
    from pytorch_tabnet.tab_model import TabNetClassifier

    held_out = len(x) // 5
    model = TabNetClassifier(verbose=0, seed=0)
    valid = [(x[:held_out], y[:held_out])]
    model.fit(x[held_out:], y[held_out:], valid, max_epochs=epochs, drop_last=False)
    return model.network, model.predict(x)


def skorch(x, y, epochs):
    from skorch import NeuralNetClassifier

    layers = nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 2))
    model = NeuralNetClassifier(
        layers,
        criterion=nn.CrossEntropyLoss,
        max_epochs=epochs,
        lr=0.1,
        iterator_train__shuffle=True,
        verbose=0,
    )
    return model.fit(x, y).module_, model.predict(x)


LIBRARIES = {"tabnet": tabnet, "skorch": skorch}
parser = argparse.ArgumentParser()
parser.add_argument("libraries", nargs="+", choices=LIBRARIES)
parser.add_argument("--rows", type=int, default=1500)
parser.add_argument("--epochs", type=int, default=2)
parser.add_argument("--save")
arguments = parser.parse_args()

torch.manual_seed(0)
x = np.random.default_rng(0).normal(size=(arguments.rows, 20)).astype(np.float32)
y = (x[:, 0] + x[:, 1] * x[:, 2] > 0).astype(np.int64)
weights = {}
for name in arguments.libraries:
    network, predicted = LIBRARIES[name](x, y, arguments.epochs)
    weights[name] = network.state_dict()
    print(f"{name}: accuracy {(predicted == y).mean():.1%}")
if arguments.save:
    torch.save(weights, arguments.save)
