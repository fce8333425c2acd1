import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest

import nearleaf
from nearleaf.dask.connection import connect_cluster

pytestmark = pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")


@pytest.fixture
def input_files(cli, customer_data):
    """Write one table as whole.csv, and as parts/ with files that differ in column order, letter case and types."""
    X, y = customer_data
    table = X.assign(doors=[*"234" * 39, "5more", "5more", "2"], outcome=y.mask(y.index == 3))
    table.loc[100:104, "town"] = "OSLO"
    table.to_csv("whole.csv", index=False)
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    table[:100].to_csv("parts/0.csv", index=False)
    table[:0].to_csv("parts/1.csv", index=False)
    table[100:105].iloc[:, ::-1].to_csv("parts/2.csv", index=False)
    table[105:].to_csv("parts/3.csv.gz", index=False, sep=";")
    return table


@pytest.mark.parametrize("model", ["c45", "knn"])
def test_directory_matches_single_file(cli, cluster, input_files, model):
    cluster_flags = "--cluster", cluster.scheduler_address
    local = cli("train", "whole.csv", "--model", model, "-o", "local")
    distributed = cli("train", "parts", "--model", model, "-o", "spread", *cluster_flags)
    assert distributed.out == local.out
    assert "Left out 1 row" in distributed.err
    assert (
        cli("predict", "spread", "parts", "--proba", *cluster_flags).out
        == cli("predict", "local", "whole.csv", "--proba").out
    )


@pytest.mark.parametrize(
    "flags", ["--model id3", "--model knn -k 3 --weights uniform -p 2 --scale range --feature-weights gain"]
)
def test_large_directory_is_tuned_on_sample_and_fitted_on_all_rows(cli, cluster, input_files, monkeypatch, flags):
    monkeypatch.setattr("nearleaf.dask.training.MAX_TUNING_ROWS", 60)
    monkeypatch.setattr("nearleaf.dask.model_file.MAX_MODEL_MEMORY_FRACTION", 0)
    monkeypatch.setattr("nearleaf.dask.model_file.PARTITION_MEMORY_FRACTION", 3e-7)
    cluster_flags = "--cluster", cluster.scheduler_address
    cli("train", "whole.csv", *flags.split(), "-o", "local")
    assert (
        "The final model learned from 119." in cli("train", "parts", *flags.split(), "-o", "spread", *cluster_flags).err
    )
    cli("predict", "spread", "parts", "--proba", "-o", "out.csv", *cluster_flags)
    expected = nearleaf.load("local").predict_proba(nearleaf.read_table("whole.csv"))
    assert pd.read_csv("out.csv").iloc[:, -3:].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "column", "method"),
    [("repeated_customers", "customer_id", "grouped cross-validation"), ("time_train", "date", "later rows")],
)
@pytest.mark.parametrize("is_ignored", [False, True])
def test_groups_and_time_apply_on_a_cluster(cluster, tmp_path, monkeypatch, name, column, method, is_ignored):
    monkeypatch.setattr("nearleaf.dask.training.MAX_TUNING_ROWS", 600)
    table = pd.read_csv(Path(__file__).parents[1] / "workflows" / "cases" / f"{name}.csv")
    table[:500].to_csv(tmp_path / "0.csv", index=False)
    table[500:].to_csv(tmp_path / "1.csv", index=False)
    options = {"model": "id3", "max_depth": 2, "ignore": [column] if is_ignored else []}
    result = nearleaf.train_model(tmp_path, cluster=cluster.scheduler_address, **options)
    assert result.evaluation.method == method
    assert column not in result.model.model_.schema.names


def test_train_model_returns_final_knn_model_not_tuning_sample(cluster, input_files, monkeypatch):
    monkeypatch.setattr("nearleaf.dask.training.MAX_TUNING_ROWS", 60)
    options = {"model": "knn", "n_neighbors": 3, "cluster": cluster.scheduler_address}
    assert len(nearleaf.train_model("parts", output="model", **options).model.model_.dataset) == 119
    assert nearleaf.predict_file("model", "parts", "out.csv", cluster=cluster.scheduler_address).row_count == 120
    with pytest.raises(nearleaf.InputError, match="train with `output=`"):
        _ = nearleaf.train_model("parts", **options).model


def test_column_mismatch_error_names_files(cli, cluster, input_files):
    input_files.drop(columns="visits").to_parquet("parts/4.parquet")
    result = cli("train", "parts", "--cluster", cluster.scheduler_address, status=1)
    assert "4.parquet have different columns: only one has 'visits'" in result.err


def test_a_local_cluster_listens_only_on_the_loopback_address():
    before = {child.pid for child in psutil.Process().children(recursive=True)}
    with connect_cluster("local", n_jobs=1):
        workers = [child for child in psutil.Process().children(recursive=True) if child.pid not in before]
        sockets = [each for process in (psutil.Process(), *workers) for each in process.net_connections()]
    assert workers
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_worker_error_prints_one_line(input_files):
    Path("parts/4.csv").write_text("a,b\n1,2\n1,2,3\n1,2\n")
    command = [sys.executable, "-m", "nearleaf", "train", "parts", "--cluster", "local", "--jobs", "1"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n"), "4.csv, line 3" in result.stderr) == (1, 1, True), (
        result.stderr
    )


def test_unreachable_scheduler_prints_one_line(cli, input_files, monkeypatch):
    monkeypatch.setattr("nearleaf.dask.connection.CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        result = cli("train", "parts", "--cluster", address, status=1)
    assert (result.err.startswith(f"Error: No Dask scheduler answers at {address}."), result.err.count("\n")) == (
        True,
        1,
    )


def test_missing_extra_prints_one_line():
    program = "import sys; sys.modules['distributed'] = None; from nearleaf.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", program, "train", ".", "--cluster", "local"], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr.count("\n"), '".[dask]"' in result.stderr) == (1, 1, True)


def test_schema_is_inferred_across_all_files(cli, cluster):
    """In isolation, the first file has an empty column, the country NA, no severity, and a code that parses as 1.5."""
    file_contents = [
        "1,,NA,None,1.50,a\n2,,DE,None,1.50,b\n" * 2,
        "NA,7,NA,Mild,x,a\n3,9,FR,None,y,b\n4,8,DE,Mild,z,c\n" * 2,
    ]
    header = "age,score,country,severity,code,class\n"
    Path("parts").mkdir()
    for i, rows in enumerate(file_contents):
        Path(f"parts/{i}.csv").write_text(header + rows)
    Path("whole.csv").write_text(header + "".join(file_contents))
    cli("train", "whole.csv", "--model", "id3", "-o", "local")
    cli("train", "parts", "--model", "id3", "-o", "spread", "--cluster", cluster.scheduler_address)
    local, distributed = (nearleaf.load(name).model_.schema for name in ("local", "spread"))
    assert (distributed.categories, distributed.parse_settings) == (local.categories, local.parse_settings)
    assert distributed.categories == {2: ("DE", "FR"), 3: ("Mild", "None"), 4: ("1.50", "x", "y", "z")}


def test_strings_in_one_file_of_numeric_column_raise_error(cli, cluster):
    Path("parts").mkdir()
    Path("parts/0.csv").write_text("price,class\n" + "".join(f"{i}.5,{'ab'[i % 2]}\n" for i in range(40)))
    Path("parts/1.csv").write_text("price,class\npending,a\npending,b\n")
    result = cli("train", "parts", "--header", "--cluster", cluster.scheduler_address, status=1)
    assert "1.csv, column 'price': 'pending' is not a number" in result.err
