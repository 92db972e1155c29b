"""Results for use without this package: ONNX models, and relabeled datasets."""
