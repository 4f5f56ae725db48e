"""A server whose wall clock a test can set."""

import subprocess
from pathlib import Path

from harness import Cluster
from harness.daemon import SUPERUSER


class Stepping(Cluster):
    """A server under libfaketime, whose monotonic clock is the real one."""

    offset = 0

    def env(self, dbname: str = "postgres", user: str = SUPERUSER) -> dict[str, str]:
        libraries = [*Path("/usr").glob("lib*/*/faketime/libfaketime.so.1")]
        libraries += Path("/usr").glob("lib*/faketime/libfaketime.so.1")
        assert libraries, "libfaketime is missing: run scripts/setup test"
        return super().env(dbname, user) | {
            "LD_PRELOAD": f"{self.dir / 'real_sleeps.so'} {libraries[0]}",
            "FAKETIME_TIMESTAMP_FILE": str(self.dir / "offset"),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }

    def start(self) -> None:
        source, library = Path(__file__).with_name("real_sleeps.c"), self.dir / "real_sleeps.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
        library.chmod(0o755)
        self.step(0)
        super().start()

    def step(self, seconds: int) -> None:
        self.offset += seconds
        draft = self.dir / "offset.new"
        draft.write_text(f"{self.offset:+}\n")
        draft.chmod(0o644)
        draft.rename(self.dir / "offset")
