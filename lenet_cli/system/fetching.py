"""Files from the network, which are fetched once and checked on every use."""

import hashlib
import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lenet_cli.system.atomic import WriteError, require_writable
from lenet_cli.system.errors import LenetError
from lenet_cli.system.locks import folder_locked
from lenet_cli.system.paths import CACHE_VARIABLE, cache_folder
from lenet_cli.system.progress import progress

log = logging.getLogger(__name__)

PAUSES = 1.0, 3.0  # seconds before each further try at a mirror
_TIMEOUT_SECONDS = 10  # of silence from a mirror


class HubFile(NamedTuple):
    """The `model.safetensors` of a repository on Hugging Face."""

    name: str
    repository: str
    revision: str
    sha256: str
    credit: str  # how a message names the network and its makers

    def fetch(self) -> Path:
        """Return the file's path, downloading it if necessary.

        Our own cache is searched first, so that a user can put a copy there on a machine with no network.
        """
        own = cache_folder() / self.name / "model.safetensors"
        if _has_checksum(own, self.sha256):
            return own
        import huggingface_hub as hub

        found = hub.try_to_load_from_cache(self.repository, own.name, revision=self.revision)
        if isinstance(found, str) and _has_checksum(Path(found), self.sha256):
            return Path(found)
        log.info("Downloading %s from %s", self.credit, self.repository)
        try:
            # The files are public, and a stale token of the user's would get them refused.
            downloaded = hub.hf_hub_download(
                self.repository, own.name, revision=self.revision, force_download=bool(found), token=False
            )
            path = Path(downloaded)
            cause = "" if _has_checksum(path, self.sha256) else "the SHA-256 is wrong"
        except Exception as error:  # the hub's own, and those of whichever HTTP library it uses
            cause = str(error.__cause__ or error).strip().partition("\n")[0] or type(error).__name__
        if cause:
            address = hub.hf_hub_url(self.repository, own.name, revision=self.revision)
            raise LenetError(
                f"cannot fetch {self.name} ({cause}). Download {address} on another machine, "
                f"and put it in {own.parent}"
            )
        return path


def fetch_file(path: Path, sha256: str, mirrors: tuple[str, ...]) -> list[str]:
    """Download a file unless it is there. Return what failed at each mirror, or an empty list on success."""
    if _has_checksum(path, sha256):
        return []
    try:
        require_writable(path)
    except WriteError as error:
        raise LenetError(
            f"{error.problem}; make that folder writable, or move the cache by setting {CACHE_VARIABLE}"
        ) from None
    failures = []
    partial = path.with_name(f".{path.name}.part")
    with folder_locked(path.parent):
        for mirror in mirrors:
            if _has_checksum(path, sha256):  # another run has fetched it meanwhile
                return []
            log.info("Downloading %s to %s", mirror + path.name, path.parent)
            cause = _download(mirror + path.name, partial)
            if not cause:
                if _has_checksum(partial, sha256):
                    partial.replace(path)
                    return []
                partial.unlink()
            failures.append(f"{mirror}: {cause or 'the SHA-256 is wrong'}")
    return failures


def _download(address: str, partial: Path) -> str:
    """Complete the file `partial`, in several tries. Return why that failed, or an empty string."""
    from http.client import HTTPException
    from urllib.error import HTTPError

    for pause in (0, *PAUSES):
        time.sleep(pause)
        try:
            if _download_rest(address, partial):
                return ""
            cause = "the connection broke off"
        except HTTPError as error:
            if error.code == 416:  # Range Not Satisfiable: the file is complete already
                return ""
            cause = f"HTTP {error.code}"
            is_temporary = error.code >= 500 or error.code == 429
            if not is_temporary:
                break
        except (OSError, HTTPException) as error:
            cause = str(getattr(error, "reason", error))
    return cause


def _download_rest(address: str, partial: Path) -> bool:
    """Request the bytes that `partial` lacks, and write them to it. Tell whether all of them came."""
    from urllib.request import Request, urlopen

    headers = {"Range": f"bytes={partial.stat().st_size}-"} if partial.exists() else {}
    with urlopen(Request(address, headers=headers), timeout=_TIMEOUT_SECONDS) as response:
        mode = "ab" if response.status == 206 else "wb"  # a server that ignores the range sends everything
        with partial.open(mode) as file, progress(address, "B", response.length) as bar:
            while block := response.read1(1 << 16):
                bar.update(file.write(block))
    return not response.length


def _has_checksum(path: Path, sha256: str) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256
    return False
