"""Ways to damage bytes, text, arrays and JSON. `random` is a `random.Random`."""

import re

import numpy as np

INTEGERS = [
    0,
    1,
    2,
    3,
    7,
    8,
    31,
    32,
    64,
    255,
    256,
    -1,
    -2,
    2**14,
    2**14 + 1,
    -(2**14),
    2**24,
    2**31,
    2**63 - 1,
    -(2**63),
]
FLOATS = [0.0, 0.5, -1.5, 1e-40, 1e-12, 1e12, 3e38, float("inf"), float("-inf"), float("nan")]
ODDITIES = [None, True, "", "1", "\0", [], [1], [[]], {}, 10**30, 1e300, *FLOATS]
WORDS = [*map(str, INTEGERS + FLOATS), "9" * 5000, "[" * 2000, *"\0\t\n \"'#%&*,-.:;<>[]{}~é", "", "../", "null", "²"]
DTYPES = ["bool", "u1", "i1", "<i4", "<i8", "<u8", "<f2", "<f4", "<f8"]


def integer(random, value):
    return random.choice([value + 1, value - 1, 2 * value, value // 2, -value, *random.choices(INTEGERS, k=3)])


def damaged_bytes(random, content):
    content = bytearray(content)
    for _ in range(random.choice([1, 1, 2, 5])):
        at = random.randrange(1 + min(len(content), random.choice([150, len(content)])))  # often in the header
        word = (random.choice(INTEGERS) % 2**32).to_bytes(4, "little")
        new = random.choice([random.randbytes(1), random.randbytes(8), word, random.choice(WORDS).encode()[:40]])
        content[at : at + random.choice([len(new)] * 4 + [0, len(content)])] = new
    return bytes(content)


def damaged_text(random, text):
    words = re.findall(r"[\w.]+|\W", text)
    for _ in range(random.choice([1, 1, 2])):
        words[random.randrange(len(words))] = random.choice([random.choice(WORDS), random.choice(words)])
    return "".join(words)


def damaged_array(random, array):
    if random.random() < 0.4 or not array.size or not array.ndim:
        cuts = [
            array.ravel()[:0],
            array[None],
            array.ravel(),
            array.T,
            np.stack([array] * 2).reshape(-1, *array.shape[1:]),
        ]
        return np.array(
            random.choice([*cuts, np.atleast_1d(array)[1:], array.astype(random.choice(DTYPES))]), order="C"
        )
    array, at = array.copy(), random.randrange(array.size)
    new = random.choice(FLOATS) if array.dtype.kind == "f" else integer(random, int(array.flat[at])) % 2**64
    array.flat[at if random.random() < 0.8 else slice(None)] = np.array(new).astype(array.dtype)
    return array


def places(tree):
    """Each container in some JSON, with each of its keys."""
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        yield tree, key
        yield from places(tree[key])


def damage_json(random, tree):
    every = list(places(tree))
    numbers = [(home, key) for home, key in every if type(home[key]) is int]
    if numbers and random.random() < 0.6:
        home, key = random.choice(numbers)
        home[key] = integer(random, home[key])
        return
    home, key = random.choice(every)
    alike = [other[name] for other, name in every if name == key and type(other[name]) is type(home[key])]
    if random.random() < 0.2:
        del home[key]
    else:
        home[key] = random.choice(random.choice([ODDITIES, alike]))
