"""The versions that a target offers before its data is read."""


class OpenVersions(tuple[str, ...]):
    """The known versions of a target that also takes any other, and says what it used for it."""

    __slots__ = ()


TENSORRT_VERSIONS = OpenVersions(
    f"{major}.{minor}"
    for major, minors in ((8, (5, 6)), (9, range(4)), (10, range(17)), (11, range(2)))
    for minor in minors
)
