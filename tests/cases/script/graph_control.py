@R.function
def main(x: R.Tensor(("n", 2), "float32"), count: R.Tensor((), "int64")):
    wanted: T.let[T.int64] = count[()]
    kept = R.size(T.min(T.max(wanted, 0), n))
    rows = R.size()
    y = R.variable(R.Tensor((rows, 2), "float32"))
    if kept < n:
        y = R.concat((x, x))
    else:
        y = x
    length = R.size()
    running = R.variable(R.Tensor((), "bool"), R.less(R.const(0, "int64"), count))
    step = R.variable(R.Tensor((), "int64"), R.const(0, "int64"))
    sums = R.variable(R.Tensor((length,), "float32"))
    while running:
        following = step + 1
        running, step, sums = following < count, following, R.append(sums, R.sum(y))
    return y, sums
