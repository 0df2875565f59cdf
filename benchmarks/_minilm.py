"""Texts as all-MiniLM-L6-v2 vectors, kept in a folder so that each set is embedded once.

It needs huggingface_hub, onnxruntime and tokenizers below 1.0, and downloads 90 MB at first.
"""

import numpy as np

REPOSITORY = "Xenova/all-MiniLM-L6-v2"


def embedded(texts, path):
    """(n_texts, 384), mean-pooled and of unit length: from ``path``, or else saved there."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, _embed(np.asarray(texts, dtype=object)))
    return np.load(path)


def _embed(texts):
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_truncation(256)
    tokenizer.enable_padding()
    session = InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    vectors = np.empty((len(texts), 384), np.float32)
    by_length = np.argsort([len(text) for text in texts])
    for rows in np.array_split(by_length, len(texts) // 32 + 1):
        batch = tokenizer.encode_batch(list(texts[rows]))
        ids, mask = np.array([[one.ids, one.attention_mask] for one in batch]).swapaxes(0, 1)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        vectors[rows] = (session.run(None, inputs)[0] * mask[..., None]).sum(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
