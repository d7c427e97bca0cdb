"""What askrank needs of FlagEmbedding beyond its public interface. tests/tools/test_internals.py pins it."""

import sys


def hide_progress_bars(model_class: type) -> None:
    """Replace tqdm in the class's module. It has no switch for bars, which would land among the results."""
    names = vars(sys.modules[model_class.__module__])
    names.update(tqdm=lambda steps, **_: steps, trange=lambda *span, **_: range(*span))
