"""The models that `auto` chooses among. Each is loaded when it is first needed."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace

from wakeful.errors import DeviceMemoryError, ModelError, StorageError
from wakeful.recognizers.auto import MEMORY_MB, Specialty
from wakeful.runtime.memory import free_memory
from wakeful.speech.recognizer import Recognizer
from wakeful.system.sizes import describe_size

_CANNOT_BE_HAD = (ModelError, DeviceMemoryError, StorageError)


@dataclass(frozen=True)
class Member:
    id: str  # on the hub
    recognizer: Recognizer
    number: int  # in the order of loading
    warning: str | None = None  # if it stands in for a better model


class Members:
    """`load` gives the id and the recogniser of a short name, and `is_here` says whether that
    would need no download."""

    def __init__(
        self, load: Callable[[str], tuple[str, Recognizer]], is_here: Callable[[str], bool]
    ) -> None:
        self._load, self._is_here = load, is_here
        self.loaded: list[Member] = []
        self._by_name: dict[str, Member] = {}
        self._chosen: dict[Specialty, Member] = {}
        self._loading = threading.Lock()

    def get(self, specialty: Specialty) -> Member:
        """It blocks while a model is downloaded and loaded."""
        if specialty not in self._chosen:
            with self._loading:
                self._chosen[specialty] = self._chosen.get(specialty) or self._choose(specialty)
        return self._chosen[specialty]

    def fetch(self, specialty: Specialty) -> Future[Member]:
        """As `get`, on a thread of its own, so that the other lanes of a batch go on meanwhile."""
        future = Future[Member]()

        def run() -> None:
            try:
                future.set_result(self.get(specialty))
            except Exception as error:
                future.set_exception(error)

        if specialty in self._chosen:
            run()
        else:  # not an executor's thread, which an interrupted program would wait for
            threading.Thread(target=run, name="wakeful-load", daemon=True).start()
        return future

    def _choose(self, specialty: Specialty) -> Member:
        wanted, *substitutes = specialty.value
        try:
            return self._named(wanted)
        except _CANNOT_BE_HAD as error:
            failure = error
        for name in filter(self._is_here, substitutes):
            try:
                return replace(self._named(name), warning=f"using {name}, because {failure}")
            except _CANNOT_BE_HAD:
                continue
        raise failure

    def _named(self, name: str) -> Member:
        if name not in self._by_name:
            if (needed := MEMORY_MB[name] * 10**6) > (free := free_memory()):
                sizes = f"{describe_size(needed)} of memory, and {describe_size(free)} is free"
                raise DeviceMemoryError(f"{name} needs {sizes}")
            self.loaded.append(member := Member(*self._load(name), len(self.loaded)))
            self._by_name[name] = member
        return self._by_name[name]
