"""A size-bounded cache, and the memoising decorator."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Concatenate
from weakref import WeakKeyDictionary


class LRUCache[T]:
    """Keeps the most recently used values up to a total size of `capacity`, and always the last one."""

    def __init__(self, capacity: int, get_size: Callable[[T], int] = lambda value: 1) -> None:
        self._entries: OrderedDict[Hashable, T] = OrderedDict()
        self._free_capacity = capacity
        self._get_size = get_size

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def get(self, key: Hashable, create_value: Callable[[], T]) -> T:
        """Return the value for `key`, calling `create_value` on a cache miss."""
        if key not in self._entries:
            self._entries[key] = create_value()
            self._free_capacity -= self._get_size(self._entries[key])
        self._entries.move_to_end(key)
        while self._free_capacity < 0 and len(self._entries) > 1:
            _, evicted_value = self._entries.popitem(last=False)
            self._free_capacity += self._get_size(evicted_value)
        return self._entries[key]


def cache_per_instance[O, **P, T](function: Callable[Concatenate[O, P], T]) -> Callable[Concatenate[O, P], T]:
    """Memoise `function` for the lifetime of its first argument. Its results must not refer to that argument."""
    results_by_instance: WeakKeyDictionary[O, dict[Hashable, T]] = WeakKeyDictionary()

    @wraps(function)
    def wrapper(instance: O, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        results = results_by_instance.setdefault(instance, {})
        key = (arguments, *keywords.items())
        if key not in results:
            results[key] = function(instance, *arguments, **keywords)
        return results[key]

    return wrapper
