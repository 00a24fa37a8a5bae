n = TypeVar("n")
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(x: T.Buffer((n, T.int64(3)), "float32"), y: T.Buffer((n, T.int64(3)), "float32")):
        workspace = T.alloc_buffer((n * 12 + 64,), "uint8")
        copy = T.decl_buffer((n * 3,), "float32", data=workspace.data, elem_offset=T.int64(16))
        Module.square(x, copy, n * 3)
        Module.square(copy, y, n * 3)

    @T.prim_func(s_tir=True, name="square.0")
    def square(source: T.Buffer(("m",), "float32"), result: T.Buffer(("m",), "float32"), m: T.int64):
        for i in T.parallel((m + 3) // 4):
            lanes: T.let[T.int64x4] = T.Ramp(i * 4, 1, 4)
            T.prefetch(source, i * 4 + 64)
            v = T.float32x4()
            T.masked_store(result, T.Let(v * v, where={v: T.masked_load(source, lanes, lanes < m)}), lanes, lanes < m)
