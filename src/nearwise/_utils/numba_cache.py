"""Numba's cache on disk, made safe: it is never stale, and no fault of it stops a job."""

import hashlib
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache

_IMPORT = re.compile(r"^ *from (nearwise[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_SOURCE = Path(__file__).parents[2]


class _NamedBySource(CompileResultCacheImpl):
    """Numba watches only a loop's own file, though it inlines functions and constants of others."""

    def __init__(self, loop: Any) -> None:
        self._digest = _source_digest(loop.__module__)
        super().__init__(loop)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return str(super().get_filename_base(f"{fullname}-{self._digest}", abiflags))


class SafeCache(FunctionCache):
    """A file that cannot be read or written costs a compilation, and nothing else."""

    _impl_class = _NamedBySource

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            found = super().load_overload(sig, target_context)
        except Exception:  # a damaged pickle can fail in any way
            with suppress(OSError):
                self.flush()
            return None
        # The index is written first, so after a failed write it may name code for other types.
        return found if found is not None and found.signature.args == tuple(sig) else None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


@cache
def _source_digest(module: str) -> str:
    """A hash of the module's source, and of all that it imports from nearwise, however remotely."""
    texts: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        path = _SOURCE / f"{name.replace('.', '/')}.py"
        if name not in texts and path.is_file():
            texts[name] = path.read_text("utf-8")
            for parent, members in _IMPORT.findall(texts[name]):
                waiting += [parent, *(f"{parent}.{own}" for own in re.findall(r"\w+", members))]
    return hashlib.sha256("".join(texts.values()).encode()).hexdigest()[:12]
