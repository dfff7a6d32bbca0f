"""Skipping a test for a missing part. In CI the skip is a failure."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(*names):
    """The path of the first of these programs that is installed."""
    for name in names:
        if path := shutil.which(name):
            return path
    return missing(f"{names[0]} is not installed")


def shared(relative):
    """A path under the folder of public sample data beside the checkout."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        reason = f"the sample data is not beside the checkout: {relative}"
        (pytest.skip if os.environ.get("TOOLPROOF_TEST_WITHOUT_SAMPLES") else missing)(reason)
    return path
