"""Notes on what the posterior of the arcs describes."""

from bnspark import logging
from bnspark.api.structure_search import SearchResult
from bnspark.core.result import Result


def log_posterior_notes(result: Result, search: SearchResult) -> tuple[str, ...]:
    """Log and return the caveats that apply to the posterior from `search`."""
    notes = []
    if search.incomplete is not None:
        notes.append(
            "The posterior of the arcs treats the cells that EM filled in as observed, so it is too "
            "confident about the columns with many missing values."
        )
    if list(map(set, search.structure.parents)) != list(map(set, result.network.parents)):
        notes.append(
            "The posterior of the arcs is under the score of the structure search. The selection of CPDs "
            "then changed the graph, so an arc of the model can have a low probability."
        )
    for note in notes:
        logging.log_note(note)
    return tuple(notes)
