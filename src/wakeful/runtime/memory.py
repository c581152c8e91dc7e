"""How much memory a model may still take."""

from wakeful.cgroups import memory_limits


def free_memory() -> int:
    """Bytes: the least that the system, a container and an address-space limit allow."""
    import psutil

    limits = [psutil.virtual_memory().available, *memory_limits()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            limits.append(cap - process.memory_info().vms)
    return max(0, int(min(limits)))


def describe_size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"
