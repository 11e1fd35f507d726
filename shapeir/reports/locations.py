"""Paths as a CI service wants them."""

import os
from pathlib import Path

from shapeir.session.paths import name_from


def location(path: Path) -> Path:
    """Return a path from the root of the repository that is being worked in, if it is inside.

    A service knows nothing of the step's working directory. With no repository, that is the root.
    """
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    inside = Path(name_from(root, path))
    return Path(os.path.normpath(path.absolute())) if inside.parts[:1] == ("..",) else inside
