"""A pytest plugin: with BATCHLOOM_EXPECTED_SKIPS=NAME, any other skip than NAME's fails the run."""

import os
import re

import pytest

_EVERYWHERE = [
    "needs a GPU",
    "BATCHLOOM_REFERENCE does not name",
    "needs a mount namespace",
]
# For each environment of CI, the reasons that its tests may give. Each is a regular expression.
EXPECTED = {
    "main": [
        "could not import '(mxnet|torchvision|timm)",  # these have environments of their own
        "could not import '(graph_nets|ROOT)'",
        "needs (mxnet|torchvision|tensorflow|DeePKS-L|an older transformers)",
    ],
    "mxnet": [
        "could not import",
        "needs (torch|tensorflow|fsspec|pyarrow|soundfile)",
        "no libjpeg|our own reader is not built|Pillow makes the pixels up",
        "the arrays in it were pickled by NumPy 2",
    ],
    "vision": ["could not import '(datasets|transformers|pandas|lightning|skorch|accelerate)"],
    "sanitize": ["could not import 'mxnet'"],
}


def reason_of(report):
    return report.longrepr[2].removeprefix("Skipped: ")


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session):
    name = os.environ.get("BATCHLOOM_EXPECTED_SKIPS")
    if not name or hasattr(session.config, "workerinput"):  # xdist's controller sees every report
        return
    terminal = session.config.pluginmanager.get_plugin("terminalreporter")
    expected = re.compile("|".join([*_EVERYWHERE, *EXPECTED[name]]))
    for report in terminal.stats.get("skipped", []):
        if not expected.match(reason_of(report)):
            terminal.write_line(f"\nUNEXPECTED SKIP {report.nodeid}: {reason_of(report)}", red=True)
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
