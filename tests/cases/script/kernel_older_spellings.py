"""A matrix product as tutorials write it: handles, int32 loops, T.block."""
import tvm
from tvm.script import tir as T

K = 2 * 32


@tvm.script.ir_module
class Layer:
    @T.prim_func
    def dense(a: T.handle, b: T.handle, C: T.Buffer[("n", 16), "float32"]) -> None:
        T.func_attr({"global_symbol": "dense", "tir.noalias": True})
        n = T.int64()
        A = T.match_buffer(a, (n, K))
        B = T.match_buffer(b, [K, 16], dtype="float32")
        Y = T.alloc_buffer((n, 16), dtype="float32")
        for i, j, k in T.grid(n, 16, K):
            with T.block("Y"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                T.reads(A[vi, vk], B[0:K, vj])  # more than it needs
                T.writes([Y[vi, vj]])
                with T.init():
                    Y[vi, vj] = 0
                Y[vi, vj] += A[vi, vk] * B[vk, vj]
        for i in T.parallel(n):
            for j0, j1 in T.grid(3, 6):
                with T.block("C"):
                    vi = T.axis.spatial(n, i)
                    vj = T.axis.S(16, j0 * 6 + j1)
                    T.where(16 > j0 * 6 + j1)
                    C[vi, vj] = T.max(-Y[vi, vj], 0.0)
