"""Text to vectors: a local ONNX model, an OpenAI-compatible endpoint, or none."""
