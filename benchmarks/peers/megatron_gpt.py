"""megatron-core's GPTDataset, set up for speed: no attention mask, and no cache to write."""

from types import SimpleNamespace

import numpy as np


class _Tokenizer(SimpleNamespace):
    """All that the data set asks of one."""

    def __init__(self):
        super().__init__(vocab_size=50_257, eod=0, eos=0, unique_identifiers={})


def importer():
    """Imports it, which takes seconds, and returns a function that opens a corpus."""
    from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
    from megatron.core.datasets.indexed_dataset import IndexedDataset
    from megatron.core.datasets.utils import Split

    def open_corpus(prefix, length):
        # With no blend the config counts as a mock, for which the indexes are built but not saved.
        config = GPTDatasetConfig(
            random_seed=0,
            sequence_length=length,
            tokenizer=_Tokenizer(),
            reset_position_ids=False,
            reset_attention_mask=False,
            eod_mask_loss=False,
            create_attention_mask=False,
        )
        indexed = IndexedDataset(str(prefix))
        documents = np.arange(len(indexed), dtype=np.int32)
        return GPTDataset(indexed, str(prefix), documents, None, Split.train, config)

    return open_corpus


def batches(dataset, batch_size, workers=0):
    from torch.utils.data import DataLoader

    return DataLoader(dataset, batch_size, num_workers=workers, persistent_workers=workers > 0)
