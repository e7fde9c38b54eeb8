"""Store the listing of remote tars or Parquet files beside them, so that no host has to make it."""

import argparse
from contextlib import closing

from batchloom._util.terminal import format_count
from batchloom.cli import _file_options
from batchloom.io._internal import Files, Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("urls", nargs="+", metavar="URL", help="as io.read will be given them")
    _file_options.add_columns_argument(parser)
    parser.add_argument("--format", choices=["parquet"], help="if their names do not say so")


def run(arguments: argparse.Namespace) -> int:
    with closing(Files(arguments.urls, Options(format=arguments.format))) as files:
        if not (files.remote and files.remote.listing):
            raise ValueError("only tars and Parquet files at a URL need a listing")
        url, index = files.remote.listing.store(_file_options.chosen_columns(arguments.columns, ()))
    rows = format_count(sum(shard["rows"] for shard in index["shards"]), "row")
    print(f"listed {rows} of {format_count(len(index['shards']), 'shard')} in {url}")
    return 0
