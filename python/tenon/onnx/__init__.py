"""What needs the `onnx` package. Importing `tenon` alone does not import it."""
