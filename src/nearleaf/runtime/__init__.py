"""Process-wide services: JIT compilation, the kernel cache, the thread pool and progress reporting."""
