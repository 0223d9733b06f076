"""`cache`: shows the size of the cache, or clears it."""

from argparse import Namespace

from sinhala_assets.cache import machine_cache
from sinhala_assets.cli.data_folder import open_store
from sinhala_assets.errors import CircumstanceError


def main(arguments: Namespace) -> int:
    """Lists each kind of entry with its size, and with --clear deletes them all."""
    store = open_store(arguments)
    if arguments.clear and "alive" in store.runs.liveness().values():
        raise CircumstanceError(store.cache.root, "is in use by a run", "Wait for it to end, or stop it")
    total = 0
    for cache in (store.cache, machine_cache()):
        print(cache.root)
        for kind, size in cache.sizes().items():
            print(f"  {kind:<14}{size / 1e6:>10,.1f} MB")
            total += size
        if arguments.clear:
            cache.clear()
    if arguments.clear:
        print(f"Cleared {total / 1e6:,.1f} MB. What is needed will be computed again.")
    else:
        print(f"{total / 1e6:,.1f} MB in all. To clear it: {store.command('cache', '--clear')}")
    return 0
