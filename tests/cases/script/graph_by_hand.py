from tvm.script import ir as I, relax as R

@I.ir_module
class Net:
    @R.function
    def main(x: R.Tensor(("batch", 2, 4, 4), "float32"), w: R.Tensor((3, 2, 3, 3), "float32")) -> R.Tensor(("batch", 3), "float32"):
        batch = T.int64()
        with R.dataflow():
            image = R.clip(R.nn.conv2d(x, w, strides=2, padding=[1, 1, 1, 1], out_dtype=None), 0, 6)
            rows: R.Tensor((batch, 3, 4), dtype="float32") = R.reshape(image, (batch, 3, -1))
            scores = R.sum(rows, axis=2) * 0.25 + R.const([[1, 2, -0.5]], "float32")
            result = scores
            R.output(result)
        return result
