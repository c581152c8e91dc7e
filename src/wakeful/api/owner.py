"""The part that the public model classes share: freeing their model."""

from typing import Generic, TypeVar

from wakeful.api.loader import Loader
from wakeful.errors import ModelError

_Loaded = TypeVar("_Loaded")
_Owner = TypeVar("_Owner")  # Jedi would take `Self` for the base class


class ModelOwner(Generic[_Loaded]):
    def __init__(self, loader: Loader, model: _Loaded) -> None:
        self._loader = loader
        self._open_model: _Loaded | None = model

    @property
    def _model(self) -> _Loaded:
        if (model := self._open_model) is None:
            raise ModelError(f"this {type(self).__name__} has been closed; make a new one")
        return model

    def close(self) -> None:
        """Free the model's memory. Work that has already begun keeps it until that ends."""
        self._open_model = None
        self._loader.close()

    def __enter__(self: _Owner) -> _Owner:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
