"""Tree ensembles in ONNX graphs. Importing these modules needs the optional package onnx."""
