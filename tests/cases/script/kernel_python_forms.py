@T.prim_func
def forms[n](A: T.Buffer((n,), "int32"), F: T.Buffer(("n * 2",)), scale: T.float32, count: T.Buffer((), "uint8")):
    assert n >= 8, ("RuntimeError", ["too ", 'short'])
    for i in range(2, n, 3):
        x = A[i]; y: T.int64 = x // 2
        if 0 <= x < 0x1_0 and not y == 3: A[i] <<= 1
        elif x > 7 // 2 - 10 % 4:
            A[i] = x if x % 2 != 0 else \
                ~x
        else:
            pass
        count[()] = count[()] + 1
    F[0:4] = F[4:8] * scale + 1_0.e-1
    F[n] = T.sigmoid(F[0]) + T.min_value("float32") + T.float32("-inf") + A[0] / 2.0 - -0.0
