"""The record of a run, the walk through it, and its report."""

from askrank.values.ranking import Ranking


def _notebook_view(ranking: Ranking) -> str:
    from askrank.trace.report import notebook_view  # its media libraries are slow to import

    return notebook_view(ranking)


Ranking.html_view = staticmethod(_notebook_view)
