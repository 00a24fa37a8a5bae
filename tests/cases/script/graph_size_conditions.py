@R.function
def main(a: R.Tensor((2, "k"), "float32"), b: R.Tensor(("m", 2), "float32")):
    R.func_attr({"input_names": ["a", "b\n\"2\""]})
    product = R.matmul(a, b)
    sizes = R.concat((R.shape_to_tensor(R.shape([k, m * 2])), R.const([7], "int64")))
    return product, sizes, R.scalars([T.Cast("float32", k)], R.Tensor((), "float32"))
