"""The cache of expensive results."""

import asyncio
from functools import partial

import pytest

from comove_monitor.web import cache as cache_module
from comove_monitor.web.cache import ResultCache
from comove_monitor.web.errors import UnavailableError


def test_least_recently_used_and_oversized_results_are_not_retained(monkeypatch):
    monkeypatch.setattr(cache_module, "MAX_BYTES", 4)
    cache, computed_keys = ResultCache(len), []

    async def compute_result(key):
        computed_keys.append(key)
        return key

    async def request_keys():
        for key in "aa", "bb", "aa", "cc", "large", "large", "aa", "bb":
            assert await cache.get_or_compute(key, partial(compute_result, key)) == key

    asyncio.run(request_keys())
    assert computed_keys == ["aa", "bb", "cc", "large", "large", "bb"]


def test_computation_continues_after_a_timeout_and_excess_ones_are_rejected(monkeypatch):
    monkeypatch.setattr(cache_module, "MAX_PENDING_COMPUTATIONS", 1)
    monkeypatch.setattr(cache_module, "WAIT_TIMEOUT_SECONDS", 0.01)
    cache, released = ResultCache(len), asyncio.Event()

    async def compute_result():
        await released.wait()
        return b"result"

    async def request_keys():
        for key, message in ("a", "still being computed"), ("b", "1 other results"):
            with pytest.raises(UnavailableError, match=message):
                await cache.get_or_compute(key, compute_result)
        released.set()
        return await cache.get_or_compute("a", pytest.fail)

    assert asyncio.run(request_keys()) == b"result"
