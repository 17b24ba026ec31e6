"""A program on a pseudo-terminal."""

import os
import pty
import re
import signal
import subprocess
import termios
import threading
from contextlib import suppress

from harness.waiting import PATIENCE, eventually


class Terminal:
    def __init__(self, command, env):
        self._screen, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (40, 160))
        env = {name: value for name, value in env.items() if "COLOR" not in name} | {"TERM": "xterm"}
        self._process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs)
        os.close(theirs)
        self._written = bytearray()
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        # Linux tells of the program's end with an error.
        with suppress(OSError):
            while chunk := os.read(self._screen, 65536):
                self._written += chunk

    @property
    def raw(self):
        """All that was written so far, with its control sequences."""
        return bytes(self._written).decode(errors="replace")

    @property
    def text(self):
        return re.sub(r"\x1b\[[0-9;]*[A-Za-z]|\r", "", self.raw)

    def shows(self, pattern):
        def ended():
            return not self._reader.is_alive() and f"it ended with:\n{self.text[-3000:]}"

        eventually(lambda: re.search(pattern, self.text), repr(pattern), unless=ended)

    def interrupt(self):
        self._process.send_signal(signal.SIGINT)

    def wait(self):
        """Gives the exit status."""
        status = self._process.wait(PATIENCE)
        self._reader.join()
        return status

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self.wait()
        os.close(self._screen)
