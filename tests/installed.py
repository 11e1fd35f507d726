"""Conditions for the tests that need more than the oldest supported packages."""

from importlib.metadata import version

import pytest
from packaging.version import Version


def is_older(package, release):
    return Version(version(package)) < Version(release)


def needs(package, release, why):
    """Return a mark that skips a test where the installed package is older than a release."""
    return pytest.mark.skipif(is_older(package, release), reason=f"{package} {release}: {why}")
