"""PINALLOC_TRACE, judged by a strict JSON parser, the fake drivers' logs and strace."""

from __future__ import annotations

import collections
import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

SUBJECT, PLAIN, FAKES = (os.environ[name] for name in ("SUBJECT", "PLAIN", "FAKES"))
PRELOAD = os.environ.get("PRELOAD")
MIB = 1 << 20
OLD_TRACE = '{"traceEvents":[\n{"name":"process_name","ph":"M","pid":9999999' + " " * 100000


def calls(events: list[Any], category: str) -> list[Any]:
    return [event for event in events if event["ph"] == "X" and event["cat"] == category]


def locked_sizes(events: list[Any]) -> list[int]:
    return [
        int(re.findall(r"size=(\d+)", call["args"]["arguments"])[0])
        for call in calls(events, "kernel")
        if call["name"] in ("mlock", "mlock2")
    ]


class Trace(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=".")).resolve()

    def run_program(
        self, *command: object, status: int = 0, trace: str | None = "trace", **settings: Any
    ) -> subprocess.CompletedProcess[bytes]:
        environment = {**os.environ, **settings}
        if trace:
            environment["PINALLOC_TRACE"] = trace
        words = [word if isinstance(word, bytes) else os.fsencode(str(word)) for word in command]
        done = subprocess.run(words, cwd=self.folder, env=environment, capture_output=True)
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def files(self) -> list[str]:
        return sorted(path.name for path in self.folder.iterdir())

    def read(self, name: str = "trace", pid: str | None = None) -> list[Any]:
        """The events, which must be well formed and all from one process."""
        text = (self.folder / name).read_text(encoding="utf-8")
        events: list[Any] = json.loads(text)["traceEvents"]
        self.assertEqual({event["pid"] for event in events}, {int(pid or events[0]["pid"])})
        for event in events:
            self.assertIn(event["ph"], ("M", "X", "C"))
            if event["ph"] == "X":
                self.assertGreater(event["ts"], 0)
                self.assertGreaterEqual(event["dur"], 0)
                self.assertIsInstance(event["tid"], int)
                self.assertIsInstance(event["args"]["result"], int)
                self.assertIsInstance(event["args"]["arguments"], str)
        return events

    def traced_and_logged(
        self, driver: str, *steps: object, **settings: Any
    ) -> tuple[list[tuple[str, int]], list[tuple[str, int]]]:
        log = self.folder / "log"
        log.unlink(missing_ok=True)
        settings[f"FAKE_{driver.upper()}_LOG"] = str(log)
        settings["LD_LIBRARY_PATH"] = f"{FAKES}:{os.environ['LD_LIBRARY_PATH']}"
        self.run_program(SUBJECT, *steps, PINALLOC_PLUGINS=driver, **settings)
        traced = [(call["name"], call["args"]["result"]) for call in calls(self.read(), driver)]
        logged = [(name, int(code)) for name, code in map(str.split, log.read_text().splitlines())]
        return traced, logged

    def test_off_by_default(self) -> None:
        self.run_program(SUBJECT, "alloc", MIB, trace=None)
        self.assertEqual(self.files(), [])

    def test_has_exactly_the_calls_that_cuda_saw(self) -> None:
        for method, call in ("register", "cuMemHostUnregister"), ("driver", "cuMemFreeHost"):
            with self.subTest(method):
                steps = ("alloc", 100, "alloc", 20 * MIB, "free", "trim")
                traced, logged = self.traced_and_logged("cuda", *steps, PINALLOC_METHOD=method)
                self.assertEqual(traced, logged)
                self.assertIn((call, 0), traced)

    def test_has_exactly_the_calls_that_hsa_saw(self) -> None:
        if not Path(FAKES, "libhsa-runtime64.so.1").exists():
            self.skipTest("the HSA plugin was not built")
        traced, logged = self.traced_and_logged("hsa", "alloc", 20 * MIB, "free", "trim")
        self.assertCountEqual(traced, logged)
        self.assertIn(("hsa_init", 0), traced)

    def test_has_the_calls_that_failed(self) -> None:
        failure = {"FAKE_CUDA_FAIL": "cuMemHostRegister_v2:1+", "FAKE_CUDA_ERROR": "2"}
        traced, logged = self.traced_and_logged("cuda", "fallback", MIB, **failure)
        self.assertEqual(traced, logged)
        self.assertIn(("cuMemHostRegister_v2", 2), traced)

    def test_loses_no_call_among_threads(self) -> None:
        traced, logged = self.traced_and_logged("cuda", "threads", 4)
        self.assertEqual(collections.Counter(traced), collections.Counter(logged))

    def test_has_exactly_the_locking_that_the_kernel_saw(self) -> None:
        strace = ["strace", "-f", "-o", "log", "-e", "trace=mlock,mlock2,munlock"]
        if not shutil.which("strace") or subprocess.run([*strace, "true"]).returncode != 0:
            self.skipTest("strace is absent or cannot trace")
        self.run_program(*strace, SUBJECT, "alloc", 9, "alloc", MIB, "free", "trim", "_exit")
        seen = re.findall(r"(m\w+)\((0x\w+), (\d+)", (self.folder / "log").read_text())
        traced = [
            (call["name"], *re.findall(r"=(\w+)", call["args"]["arguments"])[:2])
            for call in calls(self.read(), "kernel")
            if "lock" in call["name"]
        ]
        self.assertEqual(traced, seen)
        self.assertGreaterEqual(len(seen), 2)

    def test_follows_live_and_pinned_bytes(self) -> None:
        self.run_program(SUBJECT, "alloc", MIB, "alloc", MIB, "free", "free", "trim")
        samples = [event for event in self.read() if event["ph"] == "C"]
        times = [sample["ts"] for sample in samples]
        self.assertEqual(times, sorted(times))
        # Under a memory checker, each block has a page of red zone.
        peak = max(sample["args"]["live"] for sample in samples)
        self.assertIn(peak, (2 * MIB, 2 * (MIB + os.sysconf("SC_PAGESIZE"))))
        self.assertGreaterEqual(max(sample["args"]["pinned"] for sample in samples), 2 * MIB)
        self.assertEqual(samples[-1]["args"], {"live": 0, "pinned": 0})

    def test_pool_hits_add_no_calls(self) -> None:
        self.run_program(SUBJECT, "alloc", 100, "free")
        once = len(calls(self.read(), "kernel"))
        self.run_program(SUBJECT, *("alloc", 100, "free") * 500)
        self.assertEqual(len(calls(self.read(), "kernel")), once)

    def test_is_whole_however_the_process_ends(self) -> None:
        for ending, status in (["_exit"], 0), (["kill"], -9), (["exec", "true"], 0):
            with self.subTest(ending):
                (self.folder / "trace").write_text(OLD_TRACE)
                self.run_program(SUBJECT, "alloc", MIB, *ending, status=status)
                self.assertGreaterEqual(sum(locked_sizes(self.read())), MIB)

    def test_odd_characters_stay_text(self) -> None:
        odd = 'q"b\\n\n\t\x01 é€😀 %s%n'
        program = self.folder / odd
        program.symlink_to(SUBJECT)
        steps = ("plugin", odd.encode() + b"\xff", "alloc", 100)
        self.run_program(program, *steps, trace='a "b" %d.json')
        events = self.read('a "b" %d.json')
        (call,) = calls(events, odd + "\ufffd")
        self.assertEqual(call["name"], odd + "\ufffd")
        self.assertEqual(call["args"], {"arguments": odd + "\ufffd", "result": -7})
        self.assertIn({"name": odd}, [event["args"] for event in events if event["ph"] == "M"])

    def test_long_text_is_cut_between_characters(self) -> None:
        for text in "😀" * 999, "x" + '"' * 999, "\x01" * 999:
            self.run_program(SUBJECT, "plugin", text.encode(), "alloc", 100)
            (call,) = (event for event in self.read() if event["args"].get("result") == -7)
            self.assertTrue(call["name"] and text.startswith(call["name"]))

    def test_children_write_files_of_their_own(self) -> None:
        forked = ("pid", "alloc", 2 * MIB)
        for child in forked, (*forked, "_exit"), ("exec", SUBJECT, *forked):
            for pattern, names in ("t", ("t", "t.{1}")), ("%p-%p", ("{0}-{0}", "{1}-{1}")):
                with self.subTest(child=child, pattern=pattern):
                    self.setUp()
                    steps = ("pid", "alloc", 9, "fork", len(child), *child, "alloc", MIB)
                    pids = self.run_program(SUBJECT, *steps, trace=pattern).stdout.decode().split()
                    files = [name.format(*pids) for name in names]
                    self.assertEqual(self.files(), sorted(files))
                    in_parent, in_child = (
                        sum(locked_sizes(self.read(*f))) for f in zip(files, pids, strict=True)
                    )
                    self.assertTrue(MIB <= in_parent < 2 * MIB <= in_child, (in_parent, in_child))

    def test_unwritable_file_is_reported_and_harmless(self) -> None:
        done = self.run_program(SUBJECT, "alloc", MIB, "free", "trim", trace="absent/trace")
        self.assertRegex(done.stderr, rb"\Apinalloc: .*PINALLOC_TRACE.*absent/trace.*\n\Z")

    @unittest.skipUnless(PRELOAD, "a sanitizer owns malloc")
    def test_works_under_preload(self) -> None:
        done = self.run_program(PLAIN, MIB, LD_PRELOAD=PRELOAD)
        self.assertEqual(done.stdout, b"%d locked\n" % MIB)
        events = self.read()
        self.assertGreaterEqual(sum(locked_sizes(events)), MIB)
        self.assertGreaterEqual(max(e["args"]["live"] for e in events if e["ph"] == "C"), MIB)

    @unittest.skipUnless(PRELOAD, "a sanitizer owns malloc")
    def test_survives_a_shell_that_forks_and_redirects(self) -> None:
        script = f'exec 3>&1 4>&1 9>&1; "$0" {MIB} | cat; (x=$(echo a); "$0" {MIB}); echo done'
        done = self.run_program("bash", "-c", script, PLAIN, LD_PRELOAD=PRELOAD)
        self.assertEqual((done.stdout, done.stderr), (b"%d locked\n" % MIB * 2 + b"done\n", b""))
        traces = [self.read(name) for name in self.files()]
        self.assertEqual(sum(max(locked_sizes(events), default=0) >= MIB for events in traces), 2)


if __name__ == "__main__":
    unittest.main()
