"""Reads the energy that the processors use."""

from pathlib import Path


class EnergyMeter:
    """Linux's RAPL counters for whole processor packages. Most systems let only root read them."""

    def __init__(self, root: Path = Path("/sys/class/powercap")) -> None:
        self._zones = sorted(root.glob("intel-rapl:*/name"))
        self._before = self._read()

    def _read(self) -> list[tuple[int, int]]:
        try:
            zones = [name.parent for name in self._zones if name.read_text().startswith("package")]
            return [
                (
                    int((zone / "energy_uj").read_text()),
                    int((zone / "max_energy_range_uj").read_text()),
                )
                for zone in zones
            ]
        except (OSError, ValueError):
            return []

    def joules(self) -> float | None:
        pairs = zip(self._before, self._read(), strict=False)
        used = sum((after - before) % wrap for (before, wrap), (after, _) in pairs if wrap)
        return used / 1e6 or None
