from tests.exports.conftest import iris, tennis

__all__ = ["iris", "tennis"]
