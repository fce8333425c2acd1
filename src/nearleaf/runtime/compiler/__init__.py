"""The compiler, which turns one signature of a kernel into self-contained object code.

Only client.py runs in the caller's process. The other modules run in a child process, where they reconfigure numba
without affecting the caller's own use of it, and where neither a fork nor NUMBA_DISABLE_JIT can reach it.
"""
