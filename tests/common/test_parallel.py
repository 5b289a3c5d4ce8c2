import gc
import os

from rtverify.common.parallel import ordered_map


def test_a_worker_never_frees_its_parents_garbage():
    freed_in = []

    class Cycle:
        def __init__(self):
            self.itself = self

        def __del__(self):
            freed_in.append(os.getpid())

    def collect(_):
        gc.collect()
        return os.getpid() in freed_in

    gc.disable()
    try:
        Cycle()
        assert list(ordered_map(collect, range(2), jobs=2)) == [False, False]
    finally:
        gc.enable()
