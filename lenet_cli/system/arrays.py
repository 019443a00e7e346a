"""The type of an array whose library is not known."""

from typing import Any, TypeAlias

Array: TypeAlias = Any  # NumPy's or CuPy's
