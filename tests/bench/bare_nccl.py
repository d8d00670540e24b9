"""One rank of a bare NCCL loop, for bench_collective.py. Its argument is the rank."""

import ctypes
import json
import os
import sys
import time

RANKS, BYTES, TIMINGS = 4, 16 << 20, 4
OPERATIONS = ["all_to_all", "all_gather", "all_reduce"]
UINT32, FLOAT32, SUM = 3, 7, 0


class UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 128),)


def bare_rank(rank):
    """The check's calls to NCCL, with nothing written or verified. It takes NCCL's id on its input."""
    cuda, nccl = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libnccl.so.2")
    context, comm, stream, source, result = (ctypes.c_void_p() for _ in range(5))
    size, block = ctypes.c_size_t, BYTES // RANKS

    def call(function, *arguments):
        assert function(*arguments) == 0, function.__name__

    def all_to_all():
        call(nccl.ncclGroupStart)
        for peer in range(RANKS):
            for function, buffer in ((nccl.ncclSend, source), (nccl.ncclRecv, result)):
                call(
                    function,
                    ctypes.c_void_p(buffer.value + peer * block),
                    size(block // 4),
                    UINT32,
                    peer,
                    comm,
                    stream,
                )
        call(nccl.ncclGroupEnd)

    queue = {
        "all_to_all": all_to_all,
        "all_gather": lambda: call(nccl.ncclAllGather, source, result, size(block // 4), UINT32, comm, stream),
        "all_reduce": lambda: call(
            nccl.ncclAllReduce, source, result, size(BYTES // 4), FLOAT32, SUM, comm, stream
        ),
    }
    call(cuda.cuInit, 0)
    call(cuda.cuDevicePrimaryCtxRetain, ctypes.byref(context), 0)
    call(cuda.cuCtxSetCurrent, context)
    call(cuda.cuStreamCreate, ctypes.byref(stream), 1)
    for buffer in (source, result):
        call(cuda.cuMemAlloc_v2, ctypes.byref(buffer), size(BYTES))
    unique = UniqueId()
    if rank == 0:
        call(nccl.ncclGetUniqueId, ctypes.byref(unique))
        print(bytes(unique).hex(), flush=True)
    call(
        nccl.ncclCommInitRank,
        ctypes.byref(comm),
        RANKS,
        UniqueId.from_buffer_copy(bytes.fromhex(input())),
        rank,
    )
    rates = {}
    for name in OPERATIONS:
        queue[name]()
        call(cuda.cuStreamSynchronize, stream)
        start = time.perf_counter()
        for _ in range(TIMINGS):
            queue[name]()
        call(cuda.cuStreamSynchronize, stream)
        bus_bytes = (2 if name == "all_reduce" else 1) * (RANKS - 1) * block
        rates[name] = TIMINGS * bus_bytes / (time.perf_counter() - start)
    print(json.dumps(rates), flush=True)
    sys.stdin.read()  # the others may still need this rank


if __name__ == "__main__":
    bare_rank(int(sys.argv[1]))
    os._exit(0)
