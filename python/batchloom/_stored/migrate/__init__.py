"""The one door to earlier formats: each function gives today's form of what a release stored."""

from batchloom._stored.migrate.columns import (
    pickled_arrow_column,
    pickled_column,
    pickled_concat,
)
from batchloom._stored.migrate.data_sets import manifest, saved_arrays
from batchloom._stored.migrate.modules import register_modules
from batchloom._stored.migrate.orders import StoredEpoch, checked_order, stored_order
from batchloom._stored.migrate.samplers import (
    pickled_batch_sampler,
    pickled_data_loader,
    pickled_loader,
    pickled_plan,
    pickled_report,
    pickled_sampler,
    plan_arguments,
)
from batchloom._stored.migrate.states import data_loader_state, lacks_position, loader_state

__all__ = [
    "StoredEpoch",
    "checked_order",
    "data_loader_state",
    "lacks_position",
    "loader_state",
    "manifest",
    "pickled_arrow_column",
    "pickled_batch_sampler",
    "pickled_column",
    "pickled_concat",
    "pickled_data_loader",
    "pickled_loader",
    "pickled_plan",
    "pickled_report",
    "pickled_sampler",
    "plan_arguments",
    "register_modules",
    "saved_arrays",
    "stored_order",
]
