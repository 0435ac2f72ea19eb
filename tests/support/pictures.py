"""Seeded pictures, the files that hold them, and the parts of messages that carry those."""

import base64
import io
import struct
import zlib

import numpy as np
from PIL import ExifTags, Image


def picture(seed: int, width: int, height: int) -> Image.Image:
    """Soft blotches under some noise."""
    generator = np.random.default_rng(seed)
    blotches = Image.fromarray(generator.integers(0, 216, (5, 7, 3), np.uint8))
    levels = np.asarray(blotches.resize((width, height), Image.Resampling.BILINEAR))
    return Image.fromarray(levels + generator.integers(0, 40, levels.shape, np.uint8))


def saved(image: Image.Image, form: str = "PNG", **options) -> bytes:
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def png(seed: int, width: int = 96, height: int = 64) -> bytes:
    return saved(picture(seed, width, height))


def data_url(file: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(file).decode()


def image_part(file: bytes) -> dict:
    return {"type": "image_url", "image_url": {"url": data_url(file)}}


def question(*parts: str | bytes) -> dict:
    """A user's message of texts and image files."""
    content = [
        {"type": "text", "text": part} if isinstance(part, str) else image_part(part)
        for part in parts
    ]
    return {"role": "user", "content": content}


def raw_png(width: int, height: int, lines: bytes, depth=8, colour_type=2, interlace=0) -> bytes:
    """For the kinds that Pillow does not write, and for headers that lie."""

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlace)
    bodies = [b"IHDR" + header, b"IDAT" + zlib.compress(lines), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, bodies))


def png_lines(values: np.ndarray) -> bytes:
    return b"".join(b"\0" + line.tobytes() for line in values)


def files_as_people_save_them() -> dict[str, bytes]:
    image = picture(0, 37, 22)
    levels = np.asarray(image)
    clear = image.copy()
    clear.putalpha(picture(1, *image.size).convert("L"))
    deep = np.random.default_rng(0).integers(0, 1 << 16, (22, 37, 4)).astype(">u2")
    # Where each of the seven passes starts, and its steps, down and across.
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    woven = [
        png_lines(levels[y::down, x::across]) for y, x, down, across in [*passes, (1, 0, 2, 1)]
    ]
    files = {f"{mode}.png": saved(clear.convert(mode)) for mode in ("RGB", "RGBA", "L", "LA", "1")}
    files |= {f"{mode}.jpg": saved(image.convert(mode), "JPEG") for mode in ("RGB", "L", "CMYK")}
    files |= {
        "palette.png": saved(image.quantize(13), transparency=3),
        "16-bit.png": raw_png(37, 22, png_lines(deep[..., :3]), 16),
        "16-bit clear.png": raw_png(37, 22, png_lines(deep), 16, colour_type=6),
        "16-bit grey.png": saved(Image.fromarray((deep[..., 0] % 400).astype(np.uint16))),
        "interlaced.png": raw_png(37, 22, b"".join(woven), interlace=1),
        "bytes after the end.png": saved(image) + b"more",
        "progressive.jpg": saved(image, "JPEG", progressive=True, subsampling=0),
        "lossy.webp": saved(image, "WEBP"),
        "lossless clear.webp": saved(clear, "WEBP", lossless=True),
    }
    exif = Image.Exif()
    for form in ("PNG", "WEBP"):
        files[f"animated.{form}"] = saved(image, form, save_all=True, append_images=[clear])
    for form, orientations in {"JPEG": range(1, 10), "PNG": [6], "WEBP": [8]}.items():
        for orientation in orientations:
            exif[ExifTags.Base.Orientation] = orientation
            files[f"turned {orientation}.{form}"] = saved(image, form, exif=exif)
    return files
