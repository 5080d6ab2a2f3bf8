"""Parts that some tests need. Where one is missing the test skips, but under CI=true it fails.

CI installs every part, so a skip there would hide a broken test. Only a GPU and the real images may be absent.
Call these in a test, in a fixture, or at the top of a file whose tests all need the part.
"""

import importlib
import os
import shutil

import pytest


def missing(what):
    """End the test, for want of this."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"needs {what}, and CI must have it", pytrace=False)
    pytest.skip(f"needs {what}", allow_module_level=True)


def program(*names):
    """Return the path of the first of these programs that is on the PATH."""
    for name in names:
        if path := shutil.which(name):
            return path
    return missing(f"{' or '.join(names)} on the PATH")


def module(name):
    """Import a module, and return it."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        return missing(f"the module {error.name}")


def weights(pretrained):
    """Fetch one of `hub`'s models. Only a failed download is excused: weights that do not load fail the test."""
    try:
        pretrained.fetch()
    except OSError as error:
        missing(f"the weights of {pretrained.repository} ({error})")
