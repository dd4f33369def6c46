"""`python benchmarks/export_onnx.py HUB_NAME FOLDER`: a sentence-transformers model as nearfar reads it.

Run it where torch, sentence-transformers and onnx are installed; nearfar itself needs none of them.
"""

import argparse
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hub_name")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()

    import torch  # type: ignore[import-not-found]
    from sentence_transformers import SentenceTransformer  # type: ignore[import-not-found]

    class Pooled(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = SentenceTransformer(arguments.hub_name, device="cpu")

        def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
            features = {"input_ids": input_ids, "attention_mask": attention_mask}
            return self.model(features)["sentence_embedding"]

    pooled = Pooled().eval()
    pooled.model.save(str(arguments.folder))
    ids = pooled.model.tokenizer("an example text", return_tensors="pt")["input_ids"]
    inputs = ["input_ids", "attention_mask"]
    torch.onnx.export(
        pooled,
        (ids, torch.ones_like(ids)),
        arguments.folder / "model.onnx",
        dynamo=False,
        input_names=inputs,
        output_names=["sentence_embedding"],
        dynamic_axes={name: {1: "tokens"} for name in inputs},
    )


if __name__ == "__main__":
    main()
