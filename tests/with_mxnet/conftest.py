"""These run in the environment that has MXNet. Elsewhere they are not collected."""

import importlib.util
import warnings

if importlib.util.find_spec("mxnet") is None:
    collect_ignore_glob = ["*"]
else:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it uses names that NumPy has deprecated
        import mxnet  # noqa: F401
