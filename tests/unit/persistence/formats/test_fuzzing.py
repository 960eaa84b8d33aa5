from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from bnspark.core.variables import ColumnEncoding
from bnspark.errors import DataError
from bnspark.persistence.formats import SUFFIXES, read_network, write_network
from tests.support.fuzzing import generate_generators, mutate_bytes
from tests.unit.persistence.formats.test_detection import LEGACY_XML, XML
from tests.unit.persistence.formats.test_dsc_and_netica import DNET, DSC
from tests.unit.persistence.formats.test_hugin import DIAGRAM, NET
from tests.unit.persistence.formats.test_reading import HEAD, QUOTED, ROWS
from tests.unit.persistence.formats.test_uai import UAI
from tests.unit.persistence.formats.test_xdsl import XDSL
from tests.unit.persistence.formats.test_xdsl_diagrams import XDSL_DIAGRAM

SAMPLES = {
    "n.bif": [HEAD + ROWS, QUOTED],
    "n.xml": [LEGACY_XML, f'<?xml version="1.0" encoding="utf-8"?>{XML}'],
    "n.xdsl": [XDSL, XDSL_DIAGRAM],
    "n.net": [NET, DIAGRAM],
    "n.uai": [UAI],
    "n.dsc": [DSC],
    "n.dne": [DNET],
}


@pytest.mark.parametrize("name", SAMPLES)
def test_mutated_file_gives_a_valid_network_or_a_data_error(name):
    network = read_network("n.bif", (HEAD + ROWS).encode())
    hose = replace(ColumnEncoding("hose", network.states[1]), edges=(5.0, 12.0), null_values=("?",))
    samples = [write_network(name, network, [hose])] if name.endswith(SUFFIXES) else []
    samples += map(str.encode, SAMPLES[name])
    outcomes = Counter()
    for generator in generate_generators(600):
        content = mutate_bytes(generator.choice(samples), generator)
        try:
            loaded = read_network(name, content, generator.choice([None, "cp1252", "utf-16"]))
        except DataError:
            outcomes["rejected"] += 1
        else:
            outcomes["loaded"] += 1
            assert all(np.allclose(cpt.sum(axis=-1), 1) for cpt in loaded.to_tables())
    print(outcomes)
    assert outcomes.keys() == {"rejected", "loaded"}
