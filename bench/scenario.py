"""What every scenario is given, and what it gives back."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.host import ROOT, Host

PLAYBOOKS = Path(__file__).parent / "playbooks"


@dataclass(frozen=True)
class Options:
    binary: Path
    seconds: int
    scale: float

    def sized(self, count: int) -> int:
        return max(1, round(count * self.scale))

    @contextmanager
    def fresh_host(self, settings: str = "", playbooks: Iterable[Path] = ()) -> Iterator[Host]:
        """A host that is not serving yet, on a home that is deleted afterwards."""
        # Not the system's temporary folder: that is often in memory, where a sync costs nothing.
        disk = ROOT / "target"
        disk.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="bench-", dir=disk) as folder:
            yield Host(self.binary, Path(folder) / "home", settings, playbooks)


Row = dict[str, str]
"""One line of a table, by column heading."""
