"""From rows to batches, for the native loader and for every drop-in."""
