"""Free a local back end's weights."""

import gc
from collections.abc import Iterable

from askrank.runtime.allocator import release_freed_memory
from askrank.runtime.model_queue import run_on_model_thread


async def unload(back_end: object, cached_properties: Iterable[str]) -> None:
    """Drop these cached properties once the queued calls have run. Their next use loads them again."""

    def drop() -> None:
        loaded = vars(back_end).keys() & cached_properties
        if not loaded:
            return
        import torch

        for name in loaded:
            delattr(back_end, name)
        gc.collect()  # A network's hooks refer back to it.
        release_freed_memory()
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()
        elif torch.backends.mps.is_available():
            torch.mps.empty_cache()

    await run_on_model_thread(drop)
