from threadpoolctl import threadpool_limits

from nearleaf.runtime import blas


def get_thread_counts():
    return {pool["num_threads"] for pool in blas._find_blas_pools().info()}


def test_last_overlapping_caller_restores_the_thread_count():
    first, second = blas.limit_blas_threads(), blas.limit_blas_threads()
    with threadpool_limits(2, user_api="blas"):
        expected = get_thread_counts()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert get_thread_counts() <= {1}
        assert get_thread_counts() == expected
