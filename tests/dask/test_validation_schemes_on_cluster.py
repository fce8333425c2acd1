import numpy as np
import pandas as pd
import pytest

from nearleaf import train_model


@pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")
@pytest.mark.parametrize("ignore", [(), "customer_id"])
def test_cluster_training_keeps_groups_and_the_decision_rule(client, tmp_path, ignore):
    rng, customers = np.random.default_rng(0), np.arange(100).repeat(8)
    table = pd.DataFrame(
        {"customer_id": customers, "x": rng.normal(size=800), "y": rng.choice(["a", "b"], 100)[customers]}
    )
    for index in range(2):
        table[index::2].to_csv(tmp_path / f"part{index}.csv", index=False)
    options = {"cluster": client.scheduler.address, "sample": 0.8, "threshold": 0.3, "ignore": ignore}
    result = train_model(tmp_path, model="c45", **options)
    model = result.model.model_
    assert (result.evaluation.method, result.evaluation.scheme.group) == ("grouped cross-validation", "customer_id")
    assert (model.schema.names, model.decision.threshold) == (("x",), 0.3)
