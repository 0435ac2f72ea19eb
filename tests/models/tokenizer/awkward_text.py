"""Seeded text that tokenizers tend to get wrong."""

import random
from collections.abc import Sequence

FRAGMENTS = [
    *["the", " the", " token", "izer", "Hello", " world", "aaaa", "_x", "def f(x):", "://", "..."],
    *["'s", "'S", "'ſ", "'t", "'LL", "'Re", "'ve", "’s", "'", "don't", "ß", "İ", "ﬅ"],
    *["0", "12", "345", "6789", "3.14", "٣٤", "²", "½", "Ⅷ", "１"],
    *[" ", " ", "  ", "    ", "\t", "\n", "\n\n", "\r\n", "\r", " \n ", "\v", "\f"],
    *"\x00\x04\x1c\x1f\x7f\x85\xa0\xad\u1680\u180e\u2003\u200b\u200d\u2028\u202f\u3000\ufeff\ufffd",
    # Marks out of order, singletons, composition exclusions and jamo.
    *["é", "e\u0301", "\u0301", "\u0323", "\u0307\u0323", "\u0338", "\u0344", "\u0f73", "\u1dfa"],
    *["\u212b", "\u2126", "\u0958", "\ufb2c", "\U0001d160", "\uf900", "\u09c7\u09be"],
    *["\u1100", "\u1161", "\u11a7", "\u11a8", "가", "한국어"],
    *["中文", "日本語の", "привет", "ελληνικά", "مَرْحَبًا", "שָׁלוֹם", "नमस्ते", "สวัสดี"],
    *["😀", "👩\u200d👩\u200d👧", "🇸🇪", "❤\ufe0f", "Ⓐ", "\U0010ffff", "\U00031350", "<", "|>"],
]


def random_character(rng: random.Random) -> str:
    code = rng.randrange(rng.choice([0x80, 0x800, 0x3000, 0x10000, 0x20000, 0x110000]))
    return "?" if 0xD800 <= code < 0xE000 else chr(code)


def awkward_texts(seed: int, count: int, tokens: Sequence[str] = ()) -> list[str]:
    """Mixes fragments, random characters, long runs, and `tokens` whole and cut."""
    rng = random.Random(seed)

    def piece() -> str:
        draw = rng.random()
        if draw < 0.15:
            return random_character(rng)
        if draw < 0.30 and tokens:
            token = rng.choice(tokens)
            return token if rng.random() < 0.8 else token[: rng.randrange(len(token))]
        return rng.choice(FRAGMENTS) * (rng.randrange(2, 150) if draw > 0.99 else 1)

    return ["".join(piece() for _ in range(rng.randrange(30))) for _ in range(count)]
