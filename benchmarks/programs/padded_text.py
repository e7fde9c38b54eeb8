"""Who speaks these lines? DATA is a play, whose speeches each begin with a line for the speaker."""

import re
from collections import Counter

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

from training import parse_arguments, train

WORDS, LONGEST = 5000, 128
PADDING, UNKNOWN = 0, 1


def split(text):
    return re.findall(r"\w+|\S", text.lower())


class Speeches(Dataset):
    def __init__(self, text):
        self.speeches = re.findall(r"^(.+):\n((?:.+\n)+)", text, re.MULTILINE)
        common = Counter(split(text)).most_common(WORDS - 2)
        self.words = {word: number for number, (word, _) in enumerate(common, 2)}
        self.speakers = {name: number for number, name in enumerate(dict(self.speeches))}

    def __len__(self):
        return len(self.speeches)

    def __getitem__(self, index):
        speaker, lines = self.speeches[index]
        tokens = [self.words.get(word, UNKNOWN) for word in split(lines)[:LONGEST]]
        return torch.tensor(tokens), self.speakers[speaker]


def collate(samples):
    tokens, speakers = zip(*samples, strict=True)
    padded = pad_sequence(tokens, batch_first=True, padding_value=PADDING)
    return padded, padded != PADDING, torch.tensor(speakers)


def main():
    arguments = parse_arguments(__doc__)
    dataset = Speeches(arguments.data.read_text())
    loader = DataLoader(dataset, 32, True, num_workers=arguments.workers, collate_fn=collate)
    model = nn.Sequential(nn.Embedding(WORDS, 16), nn.Linear(16, len(dataset.speakers)))

    def loss_of(tokens, real, speakers):
        mean = (model[0](tokens) * real[..., None]).sum(1) / real.sum(1, keepdim=True)
        return nn.functional.cross_entropy(model[1](mean), speakers)

    train(model, loss_of, loader, arguments)


if __name__ == "__main__":
    main()
