"""Migration of the contents of an older model file to the current format, one version at a time."""

from collections.abc import Callable, Mapping

from nearleaf.modelfile.keys import Stored

# Format 1 key -> format 2 key, by the object that holds it. Other keys keep their names.
_ROOT_RENAMES = {
    "parameters": "estimator_params",
    "settings": "params",
    "target": "target_name",
    "training_set": "dataset",
}
_SCHEMA_RENAMES = {
    "n_inputs": "input_count",
    "positions": "input_indices",
    "complete": "has_no_missing",
    "kinds": "column_types",
    "left_out": "dropped_columns",
    "conventions": "parse_settings",
}
_TREE_RENAMES = {
    "low": "left_max",
    "high": "right_min",
    "class_totals": "class_weight_sums",
    "class_factors": "class_weights",
}
_DATASET_RENAMES = {"outputs": "targets", "weights": "sample_weight", "rows": "original_indices"}
_COLUMN_RENAMES = {"kind": "type", "levels": "categories", "declared": "is_declared", "text": "is_text"}


def migrate_contents(contents: Stored) -> Stored:
    """Return `contents` in the current format. Keys that its version lacks take their `KeyTable.defaults`."""
    while (version := contents["version"]) in _MIGRATIONS:
        contents = _MIGRATIONS[version](contents) | {"version": version + 1}
    return contents


def _migrate_format_1(contents: Stored) -> Stored:
    """Format 1 has no `model_type`: a file with the key "tree" is a tree, and any other is k-NN."""
    contents = _rename_keys(contents, _ROOT_RENAMES) | {"schema": _rename_keys(contents["schema"], _SCHEMA_RENAMES)}
    if "tree" in contents:
        return contents | {"model_type": "tree", "tree": _rename_keys(contents["tree"], _TREE_RENAMES)}
    dataset = _rename_keys(contents["dataset"], _DATASET_RENAMES)
    if dataset["identifiers"] is not None:
        dataset["identifiers"] = _rename_keys(dataset["identifiers"], _COLUMN_RENAMES)
    return contents | {"model_type": "knn", "dataset": dataset}


def _rename_keys(stored: Stored, renames: Mapping[str, str]) -> Stored:
    return {renames.get(key, key): value for key, value in stored.items()}


_MIGRATIONS: dict[int, Callable[[Stored], Stored]] = {1: _migrate_format_1}  # by the version that they read
