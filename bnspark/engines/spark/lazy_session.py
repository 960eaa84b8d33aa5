"""A session that starts Spark SQL on first use, since that takes seconds and is often not needed."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from bnspark.engines.spark import private_api
from bnspark.engines.spark.catalog import get_catalog_properties

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class LazySession:
    def __init__(self, properties: dict[str, str]) -> None:
        from pyspark import SparkConf, SparkContext

        conf = SparkConf().setAll(list(properties.items())).setIfMissing("spark.app.name", "bnspark")
        self.sparkContext = SparkContext.getOrCreate(conf)
        self._session: SparkSession | None = None

    def get_session(self) -> SparkSession:
        """Return the SparkSession, which the first call creates."""
        from pyspark.sql import SparkSession

        if self._session is None:  # getOrCreate holds a lock, so concurrent callers get the same session.
            properties: dict[str, Any] = get_catalog_properties(self.sparkContext)
            self._session = SparkSession.builder.config(map=properties).getOrCreate()
        return self._session

    def __getattr__(self, name: str) -> Any:
        return getattr(self.get_session(), name)

    def stop(self) -> None:
        stop_server = private_api.detach_accumulator_server(self.sparkContext)
        try:
            (self._session or self.sparkContext).stop()
        finally:
            threading.Thread(target=stop_server, daemon=True).start()
