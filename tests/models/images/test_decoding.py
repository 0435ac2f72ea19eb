"""Files give the pixels that transformers gets from them."""

import io
import random
import resource
import struct
import subprocess

import numpy as np
import pytest
from PIL import Image
from transformers.image_utils import load_image
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

from tests.support.pictures import files_as_people_save_them, picture, png, raw_png, saved

FILES = files_as_people_save_them()
MEMORY_CAP = 128 << 20


def decode(build, file: bytes, *bounds: int) -> subprocess.CompletedProcess:
    return subprocess.run(
        [build / "tests/bin/image_driver", *map(str, bounds)],
        input=file,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
    )


def levels(build, file: bytes, *bounds: int) -> np.ndarray:
    done = decode(build, file, *bounds)
    assert done.returncode == 0, done.stderr
    return np.asarray(Image.open(io.BytesIO(done.stdout)))


def refusal(build, file: bytes) -> str:
    done = decode(build, file)
    assert done.returncode == 1, done.stderr
    return done.stderr.decode()


@pytest.mark.parametrize("name", FILES)
def test_a_file_has_the_pixels_that_transformers_sees(build, name):
    expected = load_image(Image.open(io.BytesIO(FILES[name])))
    assert np.array_equal(levels(build, FILES[name]), np.asarray(expected))


def test_resizing_gives_the_processors_sizes_and_levels(build):
    draw = random.Random(0).randint
    # Halves of a token round to the even count: 80 goes down and 112 goes up.
    sizes = [(80, 112), (1, 1), (400, 2), (64, 64), (1920, 1080)]
    for width, height in sizes + [(draw(3, 500), draw(3, 500)) for _ in range(20)]:
        image = picture(width, width, height)
        size = smart_resize(height, width, 32, 4096, 100_000)[::-1]
        # Pillow 13 sometimes takes the height first, which moves a level by up to 2.
        expected = np.asarray(image.resize((size[0], height)).resize(size))
        assert np.array_equal(levels(build, saved(image), 4096, 100_000), expected), image.size


@pytest.mark.parametrize("form", ["PNG", "JPEG", "WEBP"])
def test_a_truncated_file_is_refused(build, form):
    file = saved(picture(0, 200, 100), form)
    for length in (20, 150, len(file) // 2, len(file) - 40):
        assert "cut short" in refusal(build, file[:length])


def test_a_small_file_that_declares_a_huge_image_is_refused(build):
    jpeg = bytearray(saved(picture(0, 16, 16), "JPEG"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 60_000, 60_000)
    webp = bytearray(saved(picture(0, 16, 16), "WEBP"))
    struct.pack_into("<HH", webp, 26, 16_000, 16_000)
    for file in (raw_png(2_000_000_000, 2_000_000_000, b""), bytes(jpeg), bytes(webp)):
        assert "pixels; the limit is 67,108,864 in all" in refusal(build, file)


def test_other_faults_are_named(build):
    assert "neither PNG, JPEG nor WebP" in refusal(build, saved(picture(0, 8, 8), "GIF"))
    assert "one side may be 200 times the other" in refusal(build, png(0, 402, 2))
    assert "the PNG file is damaged" in refusal(build, raw_png(4000, 4000, bytes(100)))
