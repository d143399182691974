from spml_core.ui import url


def choose_seeds() -> list[int]:
    return url.numbers("Seeds", "seeds", range(10), [0, 1, 2])
