"""Datasets in the manner of public projects and tutorials, for the tests and the benchmarks."""

import numpy as np
import torch
from torch.utils.data import Dataset


class Rows(Dataset):
    """As in TabNet and pytorch-fm."""

    def __init__(self, features, labels):
        self.features, self.labels = features, labels

    def __len__(self):
        return self.labels.shape[0]

    def __getitem__(self, row):
        return self.features[row], self.labels[row]


class CastRows(Rows):
    """As in most tutorials."""

    transform = None

    def __getitem__(self, row):
        if torch.is_tensor(row):
            row = row.tolist()
        features = torch.tensor(self.features[row], dtype=torch.float32)
        if self.transform:
            features = self.transform(features)
        return features, torch.tensor(self.labels[row], dtype=torch.long)


class TypedRows(Rows):
    def __getitem__(self, row):
        features = torch.FloatTensor(self.features[row]).unsqueeze(-1)
        return {
            "features": features,
            "mask": torch.ones(features.size(0)),
            "label": torch.LongTensor([self.labels[row]]).squeeze(),
            "target": torch.tensor(self.labels[row], dtype=torch.float),
            "row": row,
        }


class Pixels(Rows):
    def __init__(self, features, labels):
        super().__init__(features, labels)
        self.mean, self.deviation = torch.rand(3, 1, 1), torch.rand(3, 1, 1) + 1

    def __getitem__(self, row):
        image = torch.from_numpy(self.features[row]).permute(2, 0, 1).float() / 255
        return (image - self.mean) / self.deviation, int(self.labels[row])


class WithClassToken(Rows):
    """As in SAINT."""

    def __init__(self, features, labels):
        super().__init__(features.astype(np.float32), labels[:, None])
        self.categories = (features * 9).astype(np.int64)
        self.token = np.zeros_like(self.labels)

    def __getitem__(self, row):
        categories = np.concatenate((self.token[row], self.categories[row]))
        return categories, self.features[row], self.labels[row]


class Interactions(Dataset):
    """As in recommenders, which look up the features of a row's user."""

    def __init__(self, triples, users):
        self.triples, self.users = triples, users

    def __len__(self):
        return len(self.triples)

    def __getitem__(self, row):
        user, item, rating = self.triples[row]
        return self.users[user], item, np.float32(rating)


class Forecast(Dataset):
    """As in Informer and PatchTST."""

    def __init__(self, series, stamps, past=96, known=48, future=24):
        self.series, self.stamps = series, stamps
        self.past, self.known, self.future = past, known, future

    def __len__(self):
        return len(self.series) - self.past - self.future + 1

    def __getitem__(self, start):
        now = start + self.past
        history, horizon = slice(start, now), slice(now - self.known, now + self.future)
        series, stamps = self.series, self.stamps
        return series[history], series[horizon], stamps[history], stamps[horizon]


class Segments(Dataset):
    """As in Anomaly Transformer: strided windows, and one that is the same for every sample."""

    def __init__(self, series, labels, mode):
        self.series, self.labels, self.mode, self.size, self.hop = series, labels, mode, 8, 3

    def __len__(self):
        return (self.series.shape[0] - self.size) // self.hop + 1

    def __getitem__(self, number):
        start = number * self.hop
        first_label = 0 if self.mode == "train" else start
        labels = self.labels[first_label : first_label + self.size]
        return np.float32(self.series[start : start + self.size]), np.float32(labels)


class Tokens(Dataset):
    """As in the descendants of minGPT and nanoGPT."""

    def __init__(self, tokens, context):
        self.tokens, self.context = tokens, context

    def __len__(self):
        return max(0, len(self.tokens) - self.context)

    def __getitem__(self, start):
        block = torch.from_numpy(self.tokens[start : start + self.context + 1].astype(np.int64))
        return block[:-1], block[1:]


class Characters(Tokens):
    """As in minGPT itself, which encodes a string for each sample."""

    def __getitem__(self, start):
        codes = [ord(letter) for letter in self.tokens[start : start + self.context]]
        return torch.tensor(codes)


class Numbered(Dataset):
    """A wrapper, as in active learning."""

    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, row):
        return *self.inner[row], row
