"""A `Source` for each binary format and kind of folder."""
