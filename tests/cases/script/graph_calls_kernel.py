@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n",), dtype="float32")):
        cls = Module
        y = R.call_tir(cls.repeat, x, out_ty=R.Tensor((n * 2,), dtype="float32"))
        return y

    @T.prim_func(private=True, s_tir=True)
    def repeat(x: T.Buffer(("n",), "float32"), y: T.Buffer(("m",), "float32")):
        for i in range(m):
            y[i] = x[i % n]
