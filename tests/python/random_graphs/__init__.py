"""Random valid ONNX graphs, each made from a seed, to compare Tenon with ONNX Runtime and ONNX's reference evaluator.

PYTHONPATH=build/python:tests/python python -m random_graphs FIRST COUNT
"""
