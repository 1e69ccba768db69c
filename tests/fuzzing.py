"""Seeded file mutation. SIMD3_FUZZ=100 multiplies the number of rounds in the tests that use it by 100."""

import json
import os
import random
import re

_VALUE_PATTERN = re.compile(rb'"[^"\n]*"|\[[^\[\]\n]*\]|\{[^{}\n]*\}|-?[\w.]+')
_EDGE_CASE_VALUES = [
    *b"0 -1 -0.0 1e-320 1e308 -1e308 1e999 nan NaN inf Infinity null true [] {} [[]] [1] [{}]".split(),
    *b"""[0,0] [9,1] "" "a" ".." """.split(),
    *b""" "\\u0000" "\\ud800" "<b>&amp;" "=1+1" "';--" {"a":1} {a=1} 2020-01-01 &a *a""".split(),
    *(text.encode() for text in ("²", "٣", '"İß鳥"', "9" * 30, "9" * 5000, "[" * 2000)),
]
_EDGE_CASE_BYTES = [b"", b"\0", b"-", b'"', b",", b"\n", b"\r", b"\t", b"\xff", b"\xef\xbb\xbf", b"<", b"]"]


def generate_seeded_rngs(name, round_count):
    return (
        random.Random(f"{name} {index}")
        for index in range(round_count * int(os.environ.get("SIMD3_FUZZ", 1)))
    )


def mutate_text(content, rng):
    """Return `content` as bytes, with random values replaced, bytes inserted or the end truncated.

    A `content` that is neither `str` nor `bytes` is first encoded as JSON.
    """
    content = content if isinstance(content, str | bytes) else json.dumps(content)
    content = content if isinstance(content, bytes) else content.encode()
    for _ in range(rng.choice((1, 1, 1, 2, 3))):
        start, choice = rng.randint(0, len(content)), rng.random()
        if choice < 0.75 and (value := _VALUE_PATTERN.search(content, start)):
            content = content[: value.start()] + rng.choice(_EDGE_CASE_VALUES) + content[value.end() :]
        elif choice < 0.95:
            content = content[:start] + rng.choice(_EDGE_CASE_BYTES) + content[start + rng.randint(0, 6) :]
        else:
            content = content[:start]
    return content


def corrupt_bytes(content, rng):
    """Return `content` with up to 40 random bytes changed, a 512-byte range zeroed, or the end truncated."""
    content, start, choice = bytearray(content), rng.randrange(len(content)), rng.random()
    if choice < 0.7:
        for _ in range(rng.choice((1, 4, 40))):
            content[rng.randrange(len(content))] = rng.randrange(256)
    elif choice < 0.9:
        content[start : start + 512] = bytes(len(content[start : start + 512]))
    else:
        del content[start:]
    return bytes(content)
