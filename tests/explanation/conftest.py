import warnings

import numpy as np
import pandas as pd
import pytest

from nearleaf import NearleafWarning
from tests.explanation.inspection import read_csv


@pytest.fixture(autouse=True)
def ignore_warnings():
    warnings.simplefilter("ignore", NearleafWarning)


@pytest.fixture
def tennis(examples):
    return read_csv(examples / "play_tennis.csv")


@pytest.fixture
def watermelon(reference_dir):
    return read_csv(reference_dir / "data" / "watermelon-2.0.csv")


@pytest.fixture
def make_mixed_table():
    """Return a factory of tables with every column type, many ties and some missing values."""

    def make_table(seed, row_count=24, missing=0.15):
        random = np.random.default_rng(seed)
        table = pd.DataFrame(
            {
                "colour": random.choice(["red", "green", "blue", "grey"], row_count),
                "size": random.integers(-3, 4, row_count) / 2,
                "shape": random.choice(["round", "flat"], row_count),
                "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 5, row_count), "D"),
            }
        )
        y = np.where((table["size"] > 0) & (random.random(row_count) < 0.8), "c", random.choice(["a", "b"], row_count))
        table = table.mask(random.random(table.shape) < missing)
        return table.assign(ripe=random.random(row_count) < 0.5), y

    return make_table
