"""Share work among forked and among spawned processes."""

import hashlib
import multiprocessing

TABLE = [str(number) * 20 for number in range(100000)]


def digest(step: int) -> str:
    return hashlib.sha256("".join(TABLE[::step]).encode()).hexdigest()


if __name__ == "__main__":
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(method, pool.map(digest, range(1, 7)))
