"""Finding and downloading checkpoints, against mock servers on loopback."""

import fcntl
import json
import os
import pty
import random
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from email.utils import formatdate
from pathlib import Path
from typing import Any

import huggingface_hub
import pytest

from tests.models.hub.mock_hub import MockHub, etag_of

NAME = "org/model"
WEIGHTS = random.Random(1).randbytes(300_000)
ETAG = etag_of("model.safetensors", WEIGHTS)
CONFIG = {"config.json": b'{"a": 1}', "generation_config.json": b""}
TEXT = {"tokenizer.json": b'{"b": 2}', "chat_template.jinja": b"{{ messages }}"}
FILES = CONFIG | TEXT | {"model.safetensors": WEIGHTS}


class User:
    """Runs the driver in a home of its own, with the mock as its only hub."""

    def __init__(self, build: Path, home: Path, hub: MockHub) -> None:
        self.driver = build / "tests/bin/hub_driver"
        self.home = home
        self.env = {"HOME": str(home), "HF_ENDPOINT": hub.url() + "/"}
        self.cache = home / ".cache/huggingface/hub"
        self.blobs = self.cache / "models--org--model/blobs"
        self.stderr = ""

    def start(
        self, model: str = NAME, needs: str = "config text weights", stderr: int = subprocess.PIPE
    ) -> subprocess.Popen[str]:
        command = [str(self.driver), model, *needs.split()]
        return subprocess.Popen(
            command, env=self.env, cwd=self.home, stdout=subprocess.PIPE, stderr=stderr, text=True
        )

    def finish(self, process: subprocess.Popen[str], status: int = 0) -> Path:
        stdout, self.stderr = process.communicate(timeout=120)
        assert process.returncode == status, self.stderr
        return Path(stdout.strip())

    def resolve(self, **arguments: Any) -> Path:
        return self.finish(self.start(**arguments))

    def refusal(self, **arguments: Any) -> str:
        self.finish(self.start(**arguments), status=1)
        assert self.stderr.count("\n") == 1
        return self.stderr


@pytest.fixture
def hub() -> Iterator[MockHub]:
    mock = MockHub()
    mock.publish(FILES)
    yield mock
    mock.stop()


@pytest.fixture
def user(build: Path, tmp_path: Path, hub: MockHub) -> User:
    return User(build, tmp_path, hub)


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def sharded(*shards: Any) -> dict[str, bytes]:
    index = {"weight_map": {f"tensor{i}": shard for i, shard in enumerate(shards)}}
    return CONFIG | {"model.safetensors.index.json": json.dumps(index).encode()}


def test_downloads_quietly_and_once(user: User, hub: MockHub) -> None:
    folder = user.resolve()
    assert folder == user.cache / "models--org--model/snapshots" / hub.refs["main"]
    assert (contents(folder), user.stderr) == (FILES, "")
    assert os.readlink(folder / "model.safetensors") == f"../../blobs/{ETAG}"
    hub.requests.clear()
    assert user.resolve() == folder
    assert {(request.method, request.file) for request in hub.requests} == {("HEAD", "config.json")}


@pytest.mark.parametrize(("needs", "files"), [("config", CONFIG), ("text", TEXT)])
def test_fetches_only_what_is_needed(user: User, needs: str, files: dict[str, bytes]) -> None:
    assert contents(user.resolve(needs=needs)) == files


def test_shows_progress_on_a_terminal(user: User) -> None:
    screen, terminal = pty.openpty()
    user.resolve(stderr=terminal)
    os.close(terminal)
    shown = b""
    while b"model.safetensors: 100% of 1 MiB" not in shown:
        shown += os.read(screen, 4096)  # Raises once everything has been read.
    os.close(screen)


def test_revisions_and_shards(user: User, hub: MockHub) -> None:
    files = sharded("a.safetensors", "b.safetensors", "a.safetensors")
    files |= {"a.safetensors": b"first", "b.safetensors": b"second"}
    commit = hub.publish(files | {"other.safetensors": b"unused"}, ref="refs/pr/1")
    folder = user.resolve(model=f"{NAME}@refs/pr/1", needs="config weights")
    assert contents(folder) == files
    hub.requests.clear()
    assert user.resolve(model=f"{NAME}@{commit}", needs="config weights") == folder
    assert hub.requests == []
    assert "org/model has no revision v9" in user.refusal(model=f"{NAME}@v9")


@pytest.mark.parametrize("shard", ["../a.safetensors", "/a.safetensors", "a\n.safetensors", "a", 7])
def test_refuses_bad_shard_names(user: User, hub: MockHub, shard: Any) -> None:
    hub.publish(sharded(shard))
    assert f"names the shard {json.dumps(shard)}" in user.refusal(needs="weights")


def test_names_a_missing_file(user: User, hub: MockHub) -> None:
    hub.publish(CONFIG)
    assert "org/model has no tokenizer.json" in user.refusal()
    assert "has no model.safetensors or model.safetensors.index" in user.refusal(needs="weights")
    hub.publish(sharded("a.safetensors"))
    assert "org/model has no a.safetensors" in user.refusal(needs="weights")


def test_huggingface_hub_reads_our_cache(user: User) -> None:
    folder = user.resolve()
    found = huggingface_hub.snapshot_download(NAME, cache_dir=user.cache, local_files_only=True)
    assert Path(found) == folder
    missing = huggingface_hub.try_to_load_from_cache(NAME, "chat_template.json", user.cache)
    assert missing is huggingface_hub._CACHED_NO_EXIST
    scan = huggingface_hub.scan_cache_dir(user.cache)
    assert (scan.warnings, scan.size_on_disk) == ([], sum(map(len, FILES.values())))


def test_reads_the_cache_of_huggingface_hub(user: User, hub: MockHub) -> None:
    hub.storage_host = "localhost"  # huggingface_hub tells servers apart by name, not by port.
    options: dict[str, Any] = {"cache_dir": user.cache, "endpoint": hub.url(), "token": False}
    for name in FILES:
        huggingface_hub.hf_hub_download(NAME, name, **options)
    with pytest.raises(huggingface_hub.errors.EntryNotFoundError):
        huggingface_hub.hf_hub_download(NAME, "chat_template.json", **options)
    hub.requests.clear()
    assert contents(user.resolve()) == FILES
    asked = {request.file for request in hub.requests}
    unknown = {"hf_quant_config.json", "tokenizer_config.json", "special_tokens_map.json"}
    assert asked == {"config.json", "modules.json"} | unknown


def test_cache_variables_in_order_of_precedence(user: User) -> None:
    for variable, value, cache in [
        ("XDG_CACHE_HOME", str(user.home / "xdg"), "xdg/huggingface/hub"),
        ("HF_HOME", "~/hf", "hf/hub"),
        ("HF_HUB_CACHE", str(user.home / "own"), "own"),
    ]:
        user.env[variable] = value
        assert user.resolve(needs="config").parents[2] == user.home / cache


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_stays_at_the_hub(user: User, hub: MockHub, source: str) -> None:
    user.cache.mkdir(parents=True)
    (user.cache.parent / "token").write_bytes(b"from-file\r\n")
    if source == "variable":
        user.env["HF_TOKEN"] = "from-variable"
    user.resolve()
    seen = {(request.server, request.authorization) for request in hub.requests}
    assert seen == {("hub", f"Bearer from-{source}"), ("storage", None)}


def test_refuses_bad_settings(user: User) -> None:
    user.env["HF_HUB_CACHE"] = str(user.home / "file")
    (user.home / "file").touch()
    assert "Not a directory; HF_HUB_CACHE moves the cache" in user.refusal()
    user.env["HF_ENDPOINT"] = "127.0.0.1"
    assert 'HF_ENDPOINT is "127.0.0.1"' in user.refusal()
    user.env["HF_TOKEN"] = "secret\nmore"
    assert "the token in HF_TOKEN" in user.refusal()
    assert "secret" not in user.stderr


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_resumes_a_cut_transfer(user: User, hub: MockHub, honours_ranges: bool) -> None:
    hub.honours_ranges = honours_ranges
    hub.cuts = [1000, 5000]
    assert contents(user.resolve()) == FILES
    last = "bytes=6000-" if honours_ranges else "bytes=5000-"
    assert [request.range for request in hub.downloads()] == [None, "bytes=1000-", last]


def test_resumes_in_the_next_run(user: User, hub: MockHub) -> None:
    hub.cuts = [1000] + [0] * 5
    assert "model.safetensors stopped after 1,000 bytes" in user.refusal()
    assert not (user.blobs / ETAG).exists()
    hub.requests.clear()
    assert contents(user.resolve()) == FILES
    assert [request.range for request in hub.downloads()] == ["bytes=1000-"]


@pytest.mark.parametrize("size", [1000, len(WEIGHTS), len(WEIGHTS) + 1])
@pytest.mark.parametrize("suffix", [".incomplete", ""])
def test_replaces_wrong_leftovers(user: User, size: int, suffix: str) -> None:
    user.blobs.mkdir(parents=True)
    # A published blob of the right size is trusted.
    (user.blobs / (ETAG + suffix)).write_bytes(bytes(size if suffix else size + 1))
    assert contents(user.resolve()) == FILES


def test_restores_a_deleted_blob(user: User) -> None:
    user.resolve()
    (user.blobs / ETAG).unlink()
    assert contents(user.resolve()) == FILES


@pytest.mark.parametrize(
    ("sent", "message"),
    [(WEIGHTS[::-1], "arrived damaged"), (WEIGHTS + b"!", "more than the 300,000 bytes")],
    ids=["changed", "longer"],
)
def test_refuses_wrong_bytes(user: User, hub: MockHub, sent: bytes, message: str) -> None:
    hub.damaged = sent
    assert message in user.refusal()
    assert not (user.blobs / ETAG).exists()


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        ({"X-Linked-Etag": '"../../outside"'}, 'the etag "../../outside"'),
        ({"X-Linked-Etag": "", "ETag": ""}, 'the etag ""'),
        ({"X-Linked-Etag": "0" * 40}, "arrived damaged"),
        ({"X-Repo-Commit": "../outside"}, 'the commit "../outside"'),
        ({"X-Repo-Commit": ""}, "is it a Hugging Face hub?"),
        ({"X-Linked-Size": str(1 << 60)}, "MiB) free"),
        ({"Location": "/resolve/main/config.json"}, "redirects more than 10 times"),
    ],
)
def test_refuses_bad_metadata(
    user: User, hub: MockHub, headers: dict[str, str], message: str
) -> None:
    hub.header_overrides = headers
    assert message in user.refusal()
    assert not list(user.home.rglob("snapshots"))


def test_accepts_a_mirror_without_checksums(user: User, hub: MockHub) -> None:
    hub.header_overrides = {"X-Linked-Etag": '"opaque-1"'}
    assert contents(user.resolve(needs="weights")) == {"model.safetensors": WEIGHTS}
    assert "model.safetensors are not verified" in user.stderr


def test_waits_for_the_lock(user: User, hub: MockHub) -> None:
    locks = user.cache / ".locks/models--org--model"
    locks.mkdir(parents=True)
    with (locks / f"{ETAG}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        waiting = [user.start(), user.start()]
        for process in waiting:
            assert process.stderr
            assert any("downloading model.safetensors" in line for line in process.stderr)
        assert hub.downloads() == []
    assert [contents(user.finish(process)) for process in waiting] == [FILES, FILES]
    assert len(hub.downloads()) == 1


@pytest.mark.parametrize(
    ("status", "code", "token", "message"),
    [
        (401, "GatedRepo", "", "org/model is gated: ask for access at http://127.0.0.1"),
        (403, "GatedRepo", "t", "check that your token"),
        (401, "", "", "neither a folder here nor a repository"),
        (404, "RepoNotFound", "t", "neither a folder here nor a repository"),
        (404, "", "", "nor a repository with a config.json"),
        (401, "", "t", "rejected the token"),
        (403, "", "", "status 403 for config.json of org/model"),
        (503, "", "", "status 503"),
    ],
)
def test_refusals_of_the_hub(
    user: User, hub: MockHub, status: int, code: str, token: str, message: str
) -> None:
    user.env["HF_TOKEN"] = token
    hub.refusal = (status, {"X-Error-Code": code})
    assert message in user.refusal()
    assert not user.cache.exists()
    refusal, hub.refusal = hub.refusal, None
    folder = user.resolve()
    hub.refusal = refusal
    assert user.resolve() == folder


def test_works_when_the_hub_is_gone(user: User, hub: MockHub) -> None:
    folder = user.resolve(needs="config text")
    hub.stop()
    assert user.resolve(needs="config text") == folder
    assert "using the cached copy of org/model" in user.stderr
    assert f"the connection to {hub.url()} failed" in user.refusal()


def test_an_update_counts_once_it_is_whole(user: User, hub: MockHub) -> None:
    old = user.resolve()
    newer = FILES | {"model.safetensors": b"newer"}
    hub.publish(newer)
    hub.damaged = b"wrong"
    user.refusal()
    user.env["HF_HUB_OFFLINE"] = "1"
    assert user.resolve() == old
    user.env["HF_HUB_OFFLINE"] = "0"
    hub.damaged = None
    assert contents(user.resolve()) == newer


def test_offline(user: User, hub: MockHub) -> None:
    folder = user.resolve(needs="text")
    hub.requests.clear()
    user.env["HF_HUB_OFFLINE"] = "True"
    assert (user.resolve(needs="text"), user.stderr) == (folder, "")
    assert "has no config.json of org/model, and HF_HUB_OFFLINE is set" in user.refusal()
    assert "neither a folder here nor in the cache" in user.refusal(model="org/other")
    assert hub.requests == []


def test_local_paths(user: User, hub: MockHub) -> None:
    (user.home / NAME).mkdir(parents=True)
    (user.home / "org/file").touch()
    assert user.resolve() == Path(NAME)
    assert "org/file is a file" in user.refusal(model="org/file")
    for model in ["./org/modl", "../x", str(user.home / "x"), "a/b/c", "model", "", "a/b@../c"]:
        assert f'"{model}" is neither a folder (No such file' in user.refusal(model=model)
    assert hub.requests == []


QUANTS = ["m-Q4_K_M", "m-Q4_K_S", "m-Q6_K_L", "m.q6_k", "m-BF16", "mmproj-F16", "m-UD-Q5_K_M"]
QUANTS += ["m-Q5_K_M", "Q8_0/m-Q8_0-00001-of-00002", "Q8_0/m-Q8_0-00002-of-00002"]
QUANTS += ["m-Q2_K-00001-of-00002", "../m-Q3_K_M"]
GGUFS = {f"{name}.gguf": name.encode() * 100 for name in QUANTS}


@pytest.mark.parametrize(
    ("quant", "name"), [("Q4_K_M", "m-Q4_K_M"), ("Q6_K", "m.q6_k"), ("m-Q5_K_M.gguf", "m-Q5_K_M")]
)
def test_downloads_one_gguf_file(user: User, hub: MockHub, quant: str, name: str) -> None:
    hub.publish(GGUFS)
    path = user.resolve(model=f"{NAME}:{quant}")
    assert (path.name, path.read_bytes()) == (f"{name}.gguf", GGUFS[f"{name}.gguf"])
    assert [request.file for request in hub.downloads()] == [path.name]


def test_keeps_the_parts_of_a_gguf_file(user: User, hub: MockHub) -> None:
    commit = hub.publish(GGUFS, "refs/pr/1")
    model = f"{NAME}:Q8_0@refs/pr/1"
    first = user.resolve(model=model)
    assert first.name == "m-Q8_0-00001-of-00002.gguf"
    parts = {name[5:]: data for name, data in GGUFS.items() if name.startswith("Q8_0/")}
    assert contents(first.parent) == parts
    hub.requests.clear()
    assert user.resolve(model=f"{NAME}:Q8_0@{commit}") == first
    assert not hub.requests
    hub.refusal = 503, {}
    assert user.resolve(model=model) == first
    user.env["HF_HUB_OFFLINE"] = "1"
    assert user.resolve(model=model) == first
    (first.parent / "m-Q8_0-00002-of-00002.gguf").unlink()
    assert "no single, complete GGUF file in Q8_0" in user.refusal(model=model)


@pytest.mark.parametrize(
    ("quant", "message"),
    [
        ("F16", "has no GGUF file in F16; it has m-Q8_0, m-BF16, "),
        ("Q3_K_M", "has no GGUF file in Q3_K_M"),
        ("Q5_K_M", "put one of these after the colon: m-Q5_K_M, m-UD-Q5_K_M"),
        ("Q2_K", "has no m-Q2_K-00002-of-00002.gguf"),
        ("", "nor a Hugging Face name"),
    ],
)
def test_refuses_an_unclear_quant(user: User, hub: MockHub, quant: str, message: str) -> None:
    hub.publish(GGUFS)
    assert message in user.refusal(model=f"{NAME}:{quant}")
    assert not hub.downloads()


def test_needs_a_list_of_gguf_files(user: User, hub: MockHub) -> None:
    assert "has no GGUF files" in user.refusal(model=f"{NAME}:Q8_0")
    for hub.damaged in [b"<html>", b'{"sha": "../x", "siblings": []}', b'{"sha": 1}']:
        assert "gave no list of the files" in user.refusal(model=f"{NAME}:Q8_0")


def ggufs(*names: str) -> dict[str, bytes]:
    return {f"{name}.gguf": name.encode() for name in names}


DRAFTERS = [f"{mark}-m-Q4_K_M" for mark in ["dflash", "eagle3", "dspark", "mtp", "m-dflash"]]


@pytest.mark.parametrize("model", [NAME, f"{NAME}:Q4_K_M"])
@pytest.mark.parametrize("name", ["x-Q4_K_M", "x-MTP-Q4_K_M"])
def test_drafters_are_no_models(user: User, hub: MockHub, model: str, name: str) -> None:
    hub.publish(ggufs(name, *DRAFTERS))
    assert user.resolve(model=model).stem == name
    assert len(hub.downloads()) == 1
    hub.publish(ggufs(*DRAFTERS[:4]))
    assert "has no GGUF files of a language model" in user.refusal(model=f"{NAME}:Q4_K_M")


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["m-BF16", "m-Q8_0", "m-UD-Q4_K_M", "m-Q4_K_M"], "m-Q4_K_M"),
        (["m-BF16", "m-Q8_0", "m-Q4_K_S", *DRAFTERS], "m-Q8_0"),
        (["m-Q5_0", "mmproj-Q8_0"], "m-Q5_0"),
    ],
)
@pytest.mark.parametrize("others", [{}, CONFIG, CONFIG | TEXT], ids=["alone", "config", "text"])
def test_a_gguf_repository_needs_no_quant(
    user: User, hub: MockHub, names: list[str], chosen: str, others: dict[str, bytes]
) -> None:
    hub.publish(ggufs(*names) | others)
    path = user.resolve()
    assert path.read_text() == chosen and f"taking {chosen}.gguf" in user.stderr
    assert (user.resolve(), user.stderr, len(hub.downloads())) == (path, "", 1)
    hub.refusal = 503, {}
    assert user.resolve() == path
    user.env["HF_HUB_OFFLINE"] = "1"
    assert user.resolve() == path


def test_lists_the_quants_if_no_usual_one_is_there(user: User, hub: MockHub) -> None:
    hub.publish(ggufs("m-Q5_0", "m-Q6_K"))
    assert "in Q4_K_M or Q8_0; put one of these after a colon: m-Q5_0, m-Q6_K" in user.refusal()


def test_safetensors_go_before_gguf_files(user: User, hub: MockHub) -> None:
    hub.publish(FILES | ggufs("m-Q4_K_M"))
    user.resolve(model=f"{NAME}:Q4_K_M")
    user.env["HF_HUB_OFFLINE"] = "1"
    assert "has no config.json of org/model" in user.refusal()
    del user.env["HF_HUB_OFFLINE"]
    assert (user.resolve() / "model.safetensors").read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["mtp-m-BF16", "mtp-m-Q4_0", "mtp-m-Q4_K_M"], "mtp-m-Q4_K_M"),
        (["mtp-m-BF16", "mtp-m-Q8_0", "other/mtp-m-Q4_K_M"], "mtp-m-Q8_0"),
        (["mtp-m-Q4_K_M", "small/mtp-m-BF16"], "small/mtp-m-BF16"),
    ],
)
def test_fetches_an_mtp_file_for_drafts(
    user: User, hub: MockHub, names: list[str], chosen: str
) -> None:
    commit = hub.publish(ggufs("small/m-Q4_K_M", *names))
    model = f"{NAME}:Q4_K_M@{commit}"
    path = user.resolve(model=model)
    assert len(hub.downloads()) == 1
    assert user.resolve(model=model, needs="weights drafter") == path
    assert (path.parents[1] / f"{chosen}.gguf").read_text() == chosen
    assert len(hub.downloads()) == 2
    hub.requests.clear()
    assert (user.resolve(model=model, needs="weights drafter"), hub.requests) == (path, [])


def test_fetches_the_best_mmproj_file_for_images(user: User, hub: MockHub) -> None:
    hub.publish(ggufs("small/m-Q4_K_M", "mmproj-F32", "mmproj-BF16", "large/mmproj-BF16"))
    path = user.resolve(model=f"{NAME}:Q4_K_M", needs="weights vision")
    assert [file.name for file in path.parents[1].glob("*.gguf")] == ["mmproj-BF16.gguf"]
    assert len(hub.downloads()) == 2


def test_fetches_the_image_processors_settings(user: User, hub: MockHub) -> None:
    processor = {"preprocessor_config.json": b"{}"}
    hub.publish(FILES | processor | {"config.json": b'{"vision_config": {}}'})
    assert (user.resolve(needs="config vision") / "preprocessor_config.json").exists()


def test_needs_room_for_all_shards_before_the_first(user: User, hub: MockHub) -> None:
    shards = {f"{letter}.safetensors": letter.encode() for letter in "abc"}
    hub.publish(sharded(*shards) | shards)
    size = shutil.disk_usage(user.home).free * 2 // 3
    hub.claimed_sizes = dict.fromkeys(shards, size)
    user.blobs.mkdir(parents=True)
    (user.blobs / f"{etag_of('a.safetensors', b'a')}.incomplete").write_bytes(bytes(1000))
    line = user.refusal(needs="weights")
    assert f"a.safetensors and 2 more needs {3 * size - 1000:,} bytes" in line
    assert re.search(r"has [\d,]+ bytes \([\d,]+ MiB\) free", line)
    assert not hub.downloads()


@pytest.mark.parametrize("server", ["hub", "storage"])
def test_waits_out_a_rate_limit(user: User, hub: MockHub, server: str) -> None:
    hub.next_refusals[server] = [(429, {"RateLimit": '"resolvers";r=0;t=0'})]
    assert contents(user.resolve()) == FILES
    (line,) = user.stderr.splitlines()
    assert "waiting 1 s as asked" in line and "status 429" in line


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"RateLimit": '"resolvers";r=0;t=299'}, "299"),
        ({"RateLimit": '"day";r=10;t=9000, "api"; r=0; t=200, "burst";r=0;t=2'}, "200"),
        ({"Retry-After": "600", "RateLimit": '"api";r=0;t=5'}, "600"),
    ],
)
def test_a_wait_is_as_asked_and_can_be_interrupted(
    user: User, hub: MockHub, headers: dict[str, str], seconds: str
) -> None:
    hub.refusal = 429, headers
    process = user.start()
    assert process.stderr
    assert f"waiting {seconds} s as asked" in process.stderr.readline()
    process.send_signal(signal.SIGTERM)
    user.finish(process, status=-signal.SIGTERM)
    assert len(hub.requests) == 1


@pytest.mark.parametrize(
    "headers",
    [
        {"Retry-After": "601"},
        {"Retry-After": formatdate(time.time() + 86400, usegmt=True)},
        {"RateLimit": '"api";r=0;t=' + "9" * 30},
    ],
    ids=["seconds", "date", "quota"],
)
def test_refuses_too_long_a_wait(user: User, hub: MockHub, headers: dict[str, str]) -> None:
    hub.refusal = 429, headers
    line = user.refusal()
    assert "the limit is 600 s" in line and "more are allowed with HF_TOKEN" in line
    assert len(hub.requests) == 1


def test_a_rate_limit_without_a_time_gets_a_few_tries(user: User, hub: MockHub) -> None:
    hub.refusal = 429, {"RateLimit": "soon", "Retry-After": "later"}
    assert "too many requests" in user.refusal()
    assert len(hub.requests) == 5


def test_a_cached_copy_spares_the_wait(user: User, hub: MockHub) -> None:
    folder = user.resolve()
    hub.refusal = 429, {"Retry-After": "500"}
    assert user.resolve() == folder
    assert "using the cached copy" in user.stderr and "waiting" not in user.stderr
