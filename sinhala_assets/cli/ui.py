"""`ui`: Dagster's development server on this data folder and its history, and the pages beside it."""

import os
import signal
import socket
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from sinhala_assets.cli.data_folder import changes_of, open_store
from sinhala_assets.defs.runtime.launch import MODULE, history_at, instance_home
from sinhala_assets.errors import UserError
from sinhala_assets.files import log
from sinhala_assets.serve.ports import announce
from sinhala_assets.serve.server import address_of, listen
from sinhala_assets.settings import DATA_DIR_VARIABLE, load_settings, save_settings

_HOST = "127.0.0.1"


def main(arguments: Namespace) -> int:
    """Starts the pages, and then becomes Dagster's server."""
    store = open_store(arguments)
    data_dir = store.root
    port = arguments.port
    changes = changes_of(arguments)
    settings = load_settings(data_dir, changes)  # wrong settings should be said here, not in the browser
    with listen(_HOST, port):
        pages = _listen_for_pages(settings.pages_port, is_given=bool(changes))
    home = instance_home(data_dir, own=arguments.demo)
    with history_at(home):
        data_dir.mkdir(parents=True, exist_ok=True)
    announce(store, pages.getsockname()[1], load_settings(data_dir).pages_port)
    if changes:
        save_settings(data_dir, changes)
    forwards = " ".join(f"-L {own}:{_HOST}:{own}" for own in (port, pages.getsockname()[1]))
    print(f"Serving {data_dir} at http://{_HOST}:{port} in a few seconds. Ctrl-C stops it.")
    print(f"The pages to listen and decide on are at {address_of(pages)}")
    print(f"From another machine, forward both ports: ssh {forwards} THIS_MACHINE", flush=True)
    _start_pages(data_dir, pages)
    # `dg dev`, which has no module to run and may not be on PATH.
    command = [sys.executable, "-c", "from dagster_dg_cli.cli import main; main()", "dev", "-m", MODULE]
    command += ["--log-level", "warning", "--host", _HOST, "--port", str(port)]
    environment = {DATA_DIR_VARIABLE: str(data_dir), "DAGSTER_HOME": str(home)}
    # Dagster takes a dagster.yaml or a .env in the working folder to be meant for it.
    os.chdir(data_dir)
    # A shell's `&` ignores SIGINT, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execve(sys.executable, command, os.environ | environment)


def _listen_for_pages(port: int, is_given: bool) -> socket.socket:
    """A second UI on this machine still starts, though its default port is taken."""
    try:
        return listen(_HOST, port)
    except UserError as error:
        if is_given:
            raise UserError(error.subject, error.cause, "Choose another --pages-port") from None
        effect = "Unless another of our UIs has it, the assets' links do not lead here"
        log.warning("Port %d is taken. %s. Give this data folder a --pages-port of its own.", port, effect)
        return listen(_HOST, 0)


def _start_pages(data_dir: Path, listener: socket.socket) -> None:
    """This process becomes Dagster's, and keeps a pipe open. When it ends, in any way, the pages end too."""
    reading, writing = os.pipe()
    os.set_inheritable(writing, True)
    command = [sys.executable, "-P", "-m", "sinhala_assets.serve.pages"]
    command += [str(data_dir), str(listener.fileno())]
    subprocess.Popen(command, stdin=reading, pass_fds=[listener.fileno()], start_new_session=True)
