"""Finding the workers for a fit."""

import threading
import weakref
from importlib.metadata import version
from typing import Any

from distributed import Client, get_client

from gradfit.engine.sources.budget import Budget
from gradfit.engine.sources.local_workers import Threads
from gradfit.engine.sources.remote_workers import Cluster
from gradfit.engine.sources.workers import Workers
from gradfit.errors import InputError
from gradfit.output.wording import option

PATIENCE = 5.0  # seconds to wait for a scheduler, and again for its first worker
_RESTART_SECONDS = 60.0  # to wait for a worker once all are lost


def find_workers(scheduler: Any, memory: str | float | None) -> Workers:
    """The scheduler's workers, or else the current Client's, or else this machine's threads."""
    if scheduler is None:
        try:
            scheduler = get_client()
        except ValueError:
            return Threads(Budget(memory))
    if memory is not None:
        raise InputError(
            f"{option('memory')} is a budget for one process. On a cluster, give each worker a --memory-limit."
        )
    if isinstance(scheduler, Client):
        if scheduler.asynchronous:
            raise InputError("fit waits for its answer, so it needs a Client that isn't asynchronous.")
        return Cluster(scheduler)
    address = getattr(scheduler, "scheduler_address", scheduler)
    if not isinstance(address, str) or not address.strip():
        raise InputError(
            f"{option('scheduler')} must be an address such as tcp://127.0.0.1:8786, or a Client, not {address!r}."
        )
    return _connect(address.strip())


def _connect(address: str) -> Cluster:
    try:
        client = Client(address, timeout=PATIENCE, set_as_default=False)
    except OSError:
        raise InputError(f"No Dask scheduler answers at {address!r}. Check the address, and that it runs.") from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"Can't use {address!r} as a Dask scheduler's address: {error}") from None
    try:
        _check_workers(client, address)
    except BaseException:
        client.close()
        raise
    cluster = Cluster(client, _RESTART_SECONDS)
    # The connection lasts as long as the model, which may need the rows again. It is closed on a thread of its own,
    # as the collector may run on the very thread that closing waits for.
    weakref.finalize(cluster, lambda: threading.Thread(target=client.close, daemon=True).start()).atexit = False
    return cluster


def _check_workers(client: Client, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=PATIENCE)
    except TimeoutError:
        raise InputError(f"The scheduler at {address!r} has no workers. Start one with: dask worker ADDRESS") from None
    own = version("gradfit")
    for worker, found in client.run(version, "gradfit", on_error="return").items():
        if isinstance(found, ImportError | str) and found != own:
            has = f"version {found}" if isinstance(found, str) else "none"
            raise InputError(f"Every worker needs gradfit {own}, but {worker} has {has}.")
