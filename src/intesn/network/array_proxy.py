"""A base for objects that hold an array with its context, and act as that array."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray


class ArrayProxy(NDArrayOperatorsMixin):
    """Offers the operators, indexing and public attributes of the array ``to_numpy()``.

    Their results are plain arrays, unless a subclass knows that the context still applies.
    """

    def to_numpy(self) -> NDArray[Any]:
        raise NotImplementedError

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return (np.array if copy else np.asarray)(self.to_numpy(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        def unwrap_proxy(value: Any) -> Any:
            return value.to_numpy() if isinstance(value, ArrayProxy) else value

        if "out" in options:
            options["out"] = tuple(map(unwrap_proxy, options["out"]))
        options = {name: unwrap_proxy(value) for name, value in options.items()}
        return getattr(ufunc, method)(*map(unwrap_proxy, inputs), **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self.to_numpy(), name)

    def __len__(self) -> int:
        return len(self.to_numpy())

    def __getitem__(self, key: Any) -> Any:
        return self.to_numpy()[key]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.to_numpy()!r})"
