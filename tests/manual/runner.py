"""Follow a page of the manual as a reader would, in the working folder.

- In a `console` block, each line that starts with `$ ` is run by the shell, and the lines below it are what
  it must print. It must succeed, unless the next command is `echo $?`.
- A `python` block starts with a comment that names its file. It is saved, and a later command must run it.
- Any other block needs the line `<!-- not run: the reason -->` before it, which also skips these two kinds.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.manual.outputs import matches
from tests.manual.pages import read_blocks
from tests.support.commands import COMMAND, ROOT

# The commands of a page use this checkout and this interpreter, whatever is installed.
_FUNCTIONS = f"""
lenet-train() {{ {shlex.join(COMMAND)} "$@"; }}
python() {{ {shlex.quote(sys.executable)} "$@"; }}
ls() {{ command ls -C "$@"; }}  # in columns, as in a terminal
"""


def follow(markdown):
    """Run a page's blocks in order. Raise `AssertionError` at the first that does not do as the page says."""
    shutil.copy(ROOT / "examples" / "practice_data.py", ".")
    scripts_to_run = set()
    for block in read_blocks(markdown):
        if not block.is_run:
            continue
        if block.language == "python":
            scripts_to_run.add(_save_script(block.text))
        else:
            assert block.language == "console", f"This block needs a 'not run' marker:\n{block.text}"
            _run_console(block.text)
            scripts_to_run -= set(re.findall(r"(?m)^\$ python (\S+)", block.text))
    assert not scripts_to_run, f"No command runs {sorted(scripts_to_run)}"


def _save_script(text):
    named = re.match(r"# (\w+\.py)\n", text)
    assert named, f"This script needs its file's name as a first comment:\n{text}"
    Path(named[1]).write_text(text)
    return named[1]


def _run_console(text):
    before, *steps = re.split(r"(?m)^\$ ", text)
    assert not before, f"This block does not start with a command:\n{text}"
    commands = [step.partition("\n")[0] for step in steps]
    status = 0
    for step, next_command in zip(steps, [*commands[1:], None], strict=True):
        command, _, shown = step.partition("\n")
        status, printed = _run(command, status)
        report = f"$ {command}\n\nThe page shows:\n{shown}\nIt printed, with status {status}:\n{printed}"
        assert status == 0 or next_command == "echo $?", report
        assert matches(shown, printed), report


def _run(command, previous_status):
    """Return the command's exit status, and its standard output and error as a terminal would mix them."""
    # The pages show what the CPU prints, so any GPU is hidden.
    variables = {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1", "CUDA_VISIBLE_DEVICES": ""}
    finished = subprocess.run(
        ["bash", "-c", f"{_FUNCTIONS}(exit {previous_status})\n{command}"],
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    return finished.returncode, finished.stdout
