"""A thread pool that does not delay Ctrl-C."""

from concurrent.futures import ThreadPoolExecutor


class InterruptiblePool(ThreadPoolExecutor):
    """If an exception ends its `with` block, it cancels the queued tasks.

    After `KeyboardInterrupt` or `GeneratorExit` it does not wait for the running tasks either, so they must be safe to
    finish in the background.
    """

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        is_abandoned = error_type is not None and not issubclass(error_type, Exception)
        self.shutdown(wait=not is_abandoned, cancel_futures=error_type is not None)
