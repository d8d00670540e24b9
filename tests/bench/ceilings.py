"""What the first GPU does at best, unverified, through PyTorch. Each measurement runs in a process of its own,
which is gone before gpuvet is timed."""

import functools
import json
import subprocess
import sys
import time

SIDE = 8192


@functools.cache
def measure(what, *arguments):
    return json.loads(subprocess.check_output([sys.executable, __file__, what, *map(str, arguments)]))


def best_seconds(torch, work, times=6):
    seconds = []
    for _ in range(times):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        work()
        end.record()
        end.synchronize()
        seconds.append(start.elapsed_time(end) / 1e3)
    return min(seconds)


def transfers(torch):
    """Bytes a second. Memory is read and inverted in place, as a march does for most of its time."""
    words = torch.randint(2**31 - 1, (2**30,), dtype=torch.int32, device="cuda")
    host = torch.empty(2**24, dtype=torch.int32, pin_memory=True)
    part = words[: len(host)]
    return {
        "memory": 2 * words.nbytes / best_seconds(torch, words.bitwise_not_),
        "to_device": host.nbytes / best_seconds(torch, lambda: part.copy_(host, non_blocking=True)),
        "to_host": host.nbytes / best_seconds(torch, lambda: host.copy_(part, non_blocking=True)),
    }


def product_of(torch, name):
    """Every bit of the operands' fractions is random, as in the burn. At the power limit, zeros run faster."""
    a, b = (torch.rand(SIDE, SIDE, dtype=torch.float64, device="cuda") * 2 - 1 for _ in range(2))
    torch.backends.cuda.matmul.allow_tf32 = name == "tf32"
    if name == "int8":
        a, b = (a * 127).to(torch.int8), (b * 127).to(torch.int8).t()
        return lambda: torch._int_mm(a, b)
    kind = {"fp64": torch.float64, "fp16": torch.float16, "bf16": torch.bfloat16, "fp8": torch.float8_e4m3fn}
    a, b = a.to(kind.get(name, torch.float32)), b.to(kind.get(name, torch.float32)).t()
    one = torch.ones((), device="cuda")
    return (
        (lambda: torch._scaled_mm(a, b, one, one, out_dtype=torch.float32)) if name == "fp8" else lambda: a @ b
    )


def products(torch, seconds, *names):
    """Operations a second and watts, over the second half of `seconds` on random operands."""
    found = {}
    for name in names:
        work = product_of(torch, name)
        count = max(1, int(float(seconds) / 2 / best_seconds(torch, work, times=2)))
        for _ in range(2):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(count):
                work()
            torch.cuda.synchronize()
        found[name] = [count * 2 * SIDE**3 / (time.perf_counter() - start), torch.cuda.power_draw() / 1e3]
    return found


if __name__ == "__main__":
    import torch

    print(json.dumps({"transfers": transfers, "products": products}[sys.argv[1]](torch, *sys.argv[2:])))
