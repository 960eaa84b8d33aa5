"""One provider over the rows of two, which may be on different engines."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bnspark.core.execution import CachedDataset
from bnspark.statistics.block_statistics import BlockStatistics


@dataclass(eq=False)
class _DatasetUnion[Item](CachedDataset[Item]):
    first: CachedDataset[Item]
    second: CachedDataset[Item]
    threads_per_item: int = 1

    def aggregate_items[Result](
        self,
        function: Callable[[Iterator[Item]], Result],
        merge: Callable[[Result, Result], Result],
        name: str,
    ) -> Result:
        return merge(*(part.aggregate_items(function, merge, name) for part in (self.first, self.second)))

    def map_items[NewItem](self, function: Callable[[Item], NewItem]) -> "CachedDataset[NewItem]":
        return _DatasetUnion(self.first.map_items(function), self.second.map_items(function))

    def repartition[Part, NewItem](
        self,
        split: Callable[[Iterator[Item]], Iterator[tuple[int, Part]]],
        combine: Callable[[list[Part]], NewItem],
        partition_count: int,
    ) -> "CachedDataset[NewItem]":
        raise NotImplementedError("Items on different engines cannot be regrouped.")

    def unpersist(self) -> None:
        self.first.unpersist()
        self.second.unpersist()


def pool_statistics(first: BlockStatistics, second: BlockStatistics | None) -> BlockStatistics:
    """Return a provider whose passes cover both providers, which must have the same cardinalities."""
    if second is None:
        return first
    blocks = _DatasetUnion(first.blocks, second.blocks)
    return first.with_blocks(blocks, first.cardinalities, first.total_weight + second.total_weight)
