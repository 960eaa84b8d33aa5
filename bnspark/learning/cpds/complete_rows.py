"""The encoded rows with no cell missing, which CPDs other than tables are fitted to."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bnspark.core.missingness import MissingnessMechanism, augment_network
from bnspark.core.network import Network
from bnspark.statistics.block_statistics import BlockStatistics

if TYPE_CHECKING:
    from bnspark.statistics.incomplete.provider import IncompleteStatistics

_SAMPLE_ROWS, _SAMPLE_CELLS = (1 << 15, 1 << 18), 1 << 24
_FIRST_DRAW_INDEX = 1 << 16  # Beyond the rounds of structural EM.


def get_driver_row_limit(variable_count: int) -> int:
    """Return the number of rows that the driver takes for the many passes of additive models."""
    return min(max(_SAMPLE_CELLS // variable_count, _SAMPLE_ROWS[0]), _SAMPLE_ROWS[1])


@dataclass(eq=False)
class CompleteRows:
    """Missing cells are drawn from their posterior under a given network. A complete table needs no draws."""

    stored: BlockStatistics
    has_missing_code: Sequence[bool]
    incomplete: "IncompleteStatistics | None"  # At first that of the structure search, over coarse states.
    seed: int
    pass_megabytes: float
    cleanup: ExitStack

    @property
    def sample_size(self) -> int:
        return get_driver_row_limit(len(self.stored.cardinalities))

    @contextmanager
    def sample_rows(
        self, network: Network, mechanisms: Sequence[MissingnessMechanism]
    ) -> Iterator[BlockStatistics]:
        """Yield about `sample_size` rows on the driver."""
        if not any(self.has_missing_code):
            yield self._collect_sample(self.stored)
            return
        with (
            self._open_incomplete().sample_rows(self.sample_size, collect=True) as sample,
            sample.complete_rows(augment_network(network, mechanisms), _FIRST_DRAW_INDEX) as completed,
        ):
            yield self._collect_sample(completed.variables)

    @contextmanager
    def complete_rows(
        self, network: Network, mechanisms: Sequence[MissingnessMechanism]
    ) -> Iterator[BlockStatistics]:
        """Yield all rows. They are on the driver, where passes cost less, if a sample would hold them all."""
        with ExitStack() as cleanup:
            rows = self.stored
            if any(self.has_missing_code) or len(network.names) > len(rows.cardinalities):
                completion = self._open_incomplete().complete_rows(
                    augment_network(network, mechanisms), _FIRST_DRAW_INDEX + 1
                )
                rows = cleanup.enter_context(completion).variables
            yield self._collect_sample(rows) if rows.row_count <= self.sample_size else rows

    def _collect_sample(self, rows: BlockStatistics) -> BlockStatistics:
        from bnspark.statistics.row_sample import collect_sample  # Imports the row kernels.

        return collect_sample(rows, self.sample_size)

    def _open_incomplete(self) -> "IncompleteStatistics":
        from bnspark.statistics.incomplete.provider import open_incomplete_statistics

        cardinalities = self.stored.cardinalities
        if not self.incomplete or self.incomplete.layout.cardinalities[: len(cardinalities)] != cardinalities:
            self.incomplete = self.cleanup.enter_context(
                open_incomplete_statistics(
                    self.stored, self.has_missing_code, 0, self.seed, self.pass_megabytes
                )
            )
        return self.incomplete
