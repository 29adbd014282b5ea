"""A random program of copies on stalled streams, whose data is checked and summed up."""

import hashlib
import random

import fake
import numpy as np
import pinalloc
import torch


def length_of(rng):
    return int(2 ** rng.uniform(3, 21))


class Batches(torch.utils.data.Dataset):
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return np.full(*self.items[index], np.uint8)


class Program:
    """With `is_ours`, it also copies from pinalloc's own arrays, where PyTorch has plain ones."""

    def __init__(self, seed, is_ours):
        self.rng = random.Random(seed)
        self.is_ours = is_ours
        self.streams = [torch.cuda.default_stream(), torch.cuda.Stream(), torch.cuda.Stream()]
        self.results = []  # tensors, each with the byte that it must be full of
        self.kept = []  # host tensors that are copied more than once, likewise
        self.graphs = []
        torch.empty(1, device="cuda")
        self.stall(True)

    def stall(self, is_on):
        for stream in self.streams:
            fake.pause(stream.cuda_stream, is_on)

    def wait(self):
        self.stall(False)
        torch.cuda.synchronize()

    def new_host(self):
        """Every choice is made whatever the allocator, so that both take the same path."""
        length, value = length_of(self.rng), self.rng.randrange(1, 256)
        array = pinalloc.empty if self.is_ours else np.empty
        make = self.rng.choice(
            [
                lambda: torch.empty(length, dtype=torch.uint8, pin_memory=True),
                lambda: torch.empty(length, dtype=torch.uint8).pin_memory(),
                lambda: torch.from_numpy(array(length, np.uint8)),
                lambda: torch.from_dlpack(array(length, np.uint8)),
                lambda: torch.frombuffer(array(length, np.uint8), dtype=torch.uint8),
            ]
        )
        tensor = make()[self.rng.choice([0, 0, length // 3]) :]
        tensor.numpy().fill(value)
        return tensor, value

    def upload(self, host, value):
        with torch.cuda.stream(self.rng.choice(self.streams)):
            self.results.append((host.to("cuda", non_blocking=True), value))

    def do_copy(self):
        self.upload(*self.new_host())

    def do_keep(self):
        self.kept.append(self.new_host())

    def do_copy_again(self):
        for host, value in self.kept:
            self.upload(host, value)

    def do_drop(self):
        if self.kept:
            self.kept.pop(self.rng.randrange(len(self.kept)))

    def do_download(self):
        """A result that is dropped must not land in a later tensor."""
        host, value = self.new_host()
        with torch.cuda.stream(self.rng.choice(self.streams)):
            back = host.to("cuda", non_blocking=True)
            self.results.append((back, value))
            back = back.to("cpu", non_blocking=True)
        if self.rng.random() < 0.5:
            self.results.append((back, value))

    def do_scribble(self):
        for _ in range(8):
            self.new_host()[0].numpy().fill(0)

    def do_finish_one_stream(self):
        stream = self.rng.choice(self.streams)
        fake.pause(stream.cuda_stream, False)
        stream.synchronize()
        self.stall(True)

    def do_empty_cache(self):
        torch._C._host_emptyCache()

    def do_load(self):
        items = [(length_of(self.rng), self.rng.randrange(1, 256)) for _ in range(6)]
        workers = self.rng.choice([0, 0, 2])
        loader = torch.utils.data.DataLoader(
            Batches(items), batch_size=None, pin_memory=True, num_workers=workers
        )
        with pinalloc.numpy_allocator() if self.is_ours else np.errstate():
            for batch, (_, value) in zip(loader, items):
                self.upload(batch, value)

    def do_graph(self):
        host = torch.empty(length_of(self.rng), dtype=torch.uint8, pin_memory=True)
        target, graph = torch.empty_like(host, device="cuda"), torch.cuda.CUDAGraph()
        self.wait()
        with torch.cuda.graph(graph):
            target.copy_(host, non_blocking=True)
        self.stall(True)
        value = self.rng.randrange(1, 256)
        host.numpy().fill(value)
        with torch.cuda.stream(self.rng.choice(self.streams)):
            graph.replay()
        self.graphs.append((graph, host))
        self.results.append((target, value))

    def do_fork(self):
        def read_and_free():
            assert all((host.numpy() == value).all() for host, value in self.kept)
            # PyTorch's own allocator would call the driver.
            if self.is_ours:
                self.kept.clear()

        fake.in_child(read_and_free)

    def run(self, steps):
        """Gives a digest of all results, and how many of them are wrong."""
        weights = {self.do_copy: 8, self.do_scribble: 5, self.do_copy_again: 4, self.do_keep: 3}
        weights |= {self.do_drop: 4, self.do_download: 4, self.do_finish_one_stream: 3}
        weights |= {self.do_empty_cache: 1, self.do_load: 1, self.do_graph: 0.5, self.do_fork: 0.5}
        for step in self.rng.choices(list(weights), list(weights.values()), k=steps):
            step()
        self.wait()
        digest, wrong = hashlib.sha256(), 0
        for tensor, value in self.results:
            data = tensor.cpu().numpy()
            digest.update(data)
            wrong += not (data == value).all()
        return digest.hexdigest(), wrong
