"""Where a site's files are."""

import functools
import os
import stat
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from rtverify.common.names import file_key
from rtverify.errors import SiteError

FOLDER_MODE = 0o770
FILE_MODE = 0o660
MAX_SOCKET_PATH = 107


@functools.cache
def _descriptor(folder: Path) -> int:
    return os.open(folder, os.O_RDONLY)


@dataclass(frozen=True)
class Home:
    """A site's folder, private to its owner and group."""

    root: Path

    @classmethod
    def find(cls, root: str | os.PathLike[str] | None = None) -> "Home":
        """`root`, else `RTVERIFY_HOME`, else the XDG data folder."""
        root = root or os.environ.get("RTVERIFY_HOME") or platformdirs.user_data_path("rtverify")
        return cls(Path(root).expanduser().absolute())

    @property
    def voices(self) -> Path:
        return self.root / "voices.db"

    @property
    def model(self) -> Path:
        return self.root / "model.npz"

    @property
    def network(self) -> Path:
        return self.root / "network.onnx"

    @property
    def settings(self) -> Path:
        return self.root / "settings.toml"

    @property
    def audit(self) -> Path:
        return self.root / "audit.db"

    @property
    def keys(self) -> Path:
        return self.root / "keys.db"

    @property
    def certificate(self) -> Path:
        return self.root / "web.pem"

    def endpoint(self, name: str) -> str:
        """The site's private socket called `name`: `events` or `requests`."""
        path = self.root / f"{name}.sock"
        if len(os.fsencode(path)) > MAX_SOCKET_PATH:
            path = Path(f"/proc/self/fd/{_descriptor(self.root)}", path.name)
        return f"ipc://{path}"

    @staticmethod
    def kiosk_socket(door: str) -> str:
        return f"kiosk-{file_key(door)}"

    def require(self) -> None:
        if not self.voices.exists():
            raise SiteError(
                f"there is no site in {self.root}: run rtverify enroll or init to make one"
            )

    def create(self) -> None:
        """Make the folder, or shut others out of an empty one.

        One with other uses is left alone.
        """
        self.root.mkdir(mode=FOLDER_MODE, parents=True, exist_ok=True)
        status = self.root.stat()
        if (
            status.st_uid == os.geteuid()
            and not status.st_mode & stat.S_ISVTX
            and set(self.root.iterdir()) <= {self.settings}
        ):
            self.root.chmod(status.st_mode & ~stat.S_IRWXO)
            if self.settings.exists():
                self.settings.chmod(FILE_MODE)
        elif status.st_mode & stat.S_IWOTH:
            raise SiteError(f"anybody can write in {self.root}: set RTVERIFY_HOME to a new folder")
