import doctest
import inspect

import pytest

import nearleaf

pytestmark = pytest.mark.parametrize(
    "estimator_class", [getattr(nearleaf, name) for name in nearleaf.__all__ if "Classifier" in name]
)


def test_class_example_passes(estimator_class):
    example = doctest.DocTestParser().get_doctest(estimator_class.__doc__, {}, estimator_class.__name__, None, None)
    results = doctest.DocTestRunner().run(example)
    assert results.attempted
    assert not results.failed


def test_every_parameter_is_documented(estimator_class):
    members = dict(inspect.getmembers(estimator_class, inspect.isfunction))
    methods = [method for name, method in members.items() if name[0] != "_" and "nearleaf" in method.__module__]
    for documented in (estimator_class, *methods):
        for name in inspect.signature(documented).parameters.keys() - {"self"}:
            assert f"\n{name} : " in inspect.getdoc(documented), documented
