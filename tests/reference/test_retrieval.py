"""Embeddings and reranking, against transformers."""

import gguf
import numpy as np
import openai
import pytest
import torch
import transformers as hf
from safetensors.torch import load_file
from tokenizers import Tokenizer

from tests.support.gguf_files import Conversion, Type
from tests.support.retrieval import declare, save_embedder, save_reranker
from tests.support.server import Server

EMBED, RERANK = "/v1/embeddings", "/v1/rerank"
QUERY = "Which keeper of which lighthouse counted the ships, and where are their names? " * 3
TEXTS = [f"{QUERY[: i * 2]}Ship {i * 7919} passed the café at {i} o'clock." for i in range(120)]
INSTRUCTION = "Given a web search query, retrieve relevant passages that answer the query"


def assert_within_bounds(ours, reference) -> None:
    exact = reference(torch.float32)
    error, allowed = np.abs(np.array(ours) - exact), np.abs(reference(torch.bfloat16) - exact)
    print(f"mean error {error.mean():.4f}, and {allowed.mean():.4f} in transformers' bf16")
    assert error.mean() <= 2 * allowed.mean() and error.max() <= 2 * allowed.max()


def vectors(server: Server, texts, **fields) -> list[list[float]]:
    return [each["embedding"] for each in server.answer(EMBED, {"input": texts} | fields)["data"]]


@pytest.mark.parametrize("name", ["qwen3", "qwen3_5_text"])
def test_embeddings_agree_and_do_not_depend_on_the_batch(anywhere, tmp_path, name):
    folder = save_embedder(tmp_path, name)
    ids = [
        each.ids for each in Tokenizer.from_file(str(folder / "tokenizer.json")).encode_batch(TEXTS)
    ]

    @torch.no_grad()
    def reference(dtype: torch.dtype) -> np.ndarray:
        model = hf.AutoModel.from_pretrained(folder, dtype=dtype)
        last = [model(torch.tensor([each])).last_hidden_state[0, -1].float() for each in ids]
        return torch.nn.functional.normalize(torch.stack(last)).numpy()

    with Server(anywhere, folder) as server, Server(anywhere, folder, "--no-cache") as cold:
        client = openai.OpenAI(base_url=server.url + "/v1", api_key="any")
        answer = client.embeddings.create(model="any", input=TEXTS)
        ours = np.array([each.embedding for each in answer.data], np.float32)
        assert_within_bounds(ours, reference)
        assert answer.usage.computed_tokens < answer.usage.prompt_tokens == sum(map(len, ids))
        for others in (
            [vectors(cold, text)[0] for text in TEXTS],
            vectors(server, ids[::-1] + ids[:1])[-2::-1],
        ):
            assert np.array(others, np.float32).tobytes() == ours.tobytes()
        assert server.metric("cached_tokens_total") > 0

        (short,) = vectors(server, TEXTS[0], dimensions=32)
        assert np.allclose(short, ours[0, :32] / np.linalg.norm(ours[0, :32]), atol=1e-6)
        prompted = vectors(server, "Why?", prompt_name="query")
        assert prompted == vectors(server, "Instruct: Find it.\nQuery:Why?")
        assert server.answer(EMBED, {"input": "<|im_end|>"})["usage"]["prompt_tokens"] == 10 + 1


def test_a_batch_file_embeds_as_the_server_does(reprise, tmp_path):
    folder = save_embedder(tmp_path)
    line = {"custom_id": "a", "method": "POST", "url": EMBED, "body": {"input": TEXTS}}
    with Server(reprise, folder) as server:
        served = server.answer(EMBED, line["body"])["data"]
    for command in ("run", "score"):
        (answer,) = reprise.answers([line], folder, command=command)
        assert answer["response"]["body"]["data"] == served


def prompt_of(kind: str, document: str) -> str:
    if kind == "template":
        return f"<|im_start|>system: <|im_start|>query: {QUERY}<|im_start|>document: {document}?"
    return (
        "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query "
        'and the Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>\n'
        f"<|im_start|>user\n<Instruct>: {INSTRUCTION}\n<Query>: {QUERY}\n<Document>: {document}"
        "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
    )


def relevances(server: Server, documents: list) -> list[float]:
    results = server.answer(RERANK, {"query": QUERY, "documents": documents})["results"]
    return [each["relevance_score"] for each in sorted(results, key=lambda each: each["index"])]


@pytest.mark.parametrize("kind", ["original", "template", "classifier"])
def test_reranking_agrees_and_reads_its_query_once(anywhere, tmp_path, kind):
    folder = save_reranker(tmp_path, kind)
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    ids = [tokenizer.encode(prompt_of(kind, text)) for text in TEXTS]
    yes, no = (16, 15) if kind == "template" else tokenizer.convert_tokens_to_ids(["yes", "no"])

    @torch.no_grad()
    def reference(dtype: torch.dtype) -> np.ndarray:
        classifies = kind == "classifier"
        kinds = hf.AutoModelForSequenceClassification if classifies else hf.AutoModelForCausalLM
        model = kinds.from_pretrained(folder, dtype=dtype)
        logits = [model(torch.tensor([each])).logits[0].float() for each in ids]
        odds = [each[0] if classifies else each[-1, yes] - each[-1, no] for each in logits]
        return torch.stack(odds).numpy()

    with Server(anywhere, folder, "--no-cache") as server:
        client = openai.OpenAI(base_url=server.url + "/v1", api_key="any")
        body = {"query": QUERY, "documents": TEXTS, "top_n": 3}
        answer = client.post("/rerank", body=body, cast_to=object)
        ours = relevances(server, TEXTS)
        assert_within_bounds(torch.tensor(ours, dtype=torch.float64).logit().numpy(), reference)
        assert ours == [relevances(server, [{"text": text}])[0] for text in TEXTS]
        best = np.argsort(ours)[::-1][:3]
        assert [each["document"]["text"] for each in answer["results"]] == [TEXTS[i] for i in best]
        distinct = {tuple(each[:end]) for each in ids for end in range(1, len(each) + 1)}
        assert answer["usage"]["computed_tokens"] == len(distinct)
        assert answer["usage"]["prompt_tokens"] == sum(map(len, ids))


def test_gguf_files_declare_the_same(reprise, tmp_path):
    folder = save_reranker(tmp_path / "model", "original")
    conversion = Conversion(folder)
    conversion.keys["qwen3.pooling_type"] = int(gguf.PoolingType.LAST)
    embedder = conversion.write(tmp_path / "embedder.gguf")
    conversion.keys["qwen3.pooling_type"] = int(gguf.PoolingType.RANK)
    conversion.keys["qwen3.classifier.output_labels"] = ["yes", "no"]
    head = load_file(folder / "model.safetensors")["lm_head.weight"]
    del conversion.tensors["output.weight"]
    conversion.tensors["cls.output.weight"] = (head[[259, 260]].float().numpy(), Type.F32)
    reranker = conversion.write(tmp_path / "reranker.gguf")
    with Server(reprise, folder) as checkpoint, Server(reprise, reranker) as file:
        assert np.allclose(relevances(file, TEXTS), relevances(checkpoint, TEXTS), atol=1e-5)
    declare(folder, Pooling={"pooling_mode": "lasttoken"}, Normalize={})
    with Server(reprise, folder) as checkpoint, Server(reprise, embedder) as file:
        assert vectors(file, TEXTS) == vectors(checkpoint, TEXTS)


def test_refusals(reprise, tmp_path, hybrid):
    folder = save_embedder(tmp_path)
    with Server(reprise, folder, "--context", 256) as server:
        for body, cause in [
            ({}, "input is missing"),
            ({"input": []}, "input is"),
            ({"input": ["a", ""]}, "input[1]"),
            ({"input": [[1], [99999]]}, "99999"),
            ({"input": ["a"] * 2049}, "the limit is 2,048"),
            ({"input": "a" * 300}, "too long"),
            ({"input": "a", "dimensions": 129}, "dimensions is 129"),
            ({"input": "a", "encoding_format": "int8"}, "float or base64"),
            ({"input": "a", "prompt_name": "b"}, "document query"),
        ]:
            assert cause in server.refusal(EMBED, body)
        assert "no reranker" in server.refusal(RERANK, {"query": "a", "documents": ["b"]})
    for modules, cause in [
        ({"Pooling": {"pooling_mode_mean_tokens": True}}, "only pooling by the last token"),
        ({"Pooling": {"pooling_mode": "lasttoken"}, "Dense": {}}, "the supported modules"),
    ]:
        declare(folder, **modules)
        with Server(reprise, folder) as server:
            assert cause in server.refusal(EMBED, {"input": "a"})
    with Server(reprise, hybrid) as server:
        assert "no embedding model" in server.refusal(EMBED, {"input": "a"})
        assert "documents[0]" in server.refusal(RERANK, {"query": "a", "documents": [1]})
        assert "yes and no" in server.refusal(RERANK, {"query": "a", "documents": ["b"]})
