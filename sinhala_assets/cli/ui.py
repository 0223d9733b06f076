"""`ui`: Dagster's development server, on this data folder and its history."""

import os
import signal
import socket
import sys
from argparse import Namespace

from sinhala_assets.cli.data_folder import open_store
from sinhala_assets.defs.runtime.launch import MODULE, history_at, instance_home
from sinhala_assets.errors import UserError
from sinhala_assets.settings import DATA_DIR_VARIABLE, load_settings


def main(arguments: Namespace) -> int:
    data_dir, port = open_store(arguments).root, arguments.port
    load_settings(data_dir)  # wrong settings should be said here, not in the browser
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise UserError(f"port {port}", os.strerror(error.errno or 0), "Choose another --port") from None
    home = instance_home(data_dir, own=arguments.demo)
    with history_at(home):
        data_dir.mkdir(parents=True, exist_ok=True)
    print(f"Serving {data_dir} at http://127.0.0.1:{port} in a few seconds. Ctrl-C stops it.", flush=True)
    # `dg dev`, which has no module to run and may not be on PATH.
    command = [sys.executable, "-c", "from dagster_dg_cli.cli import main; main()", "dev", "-m", MODULE]
    command += ["--log-level", "warning", "--host", "127.0.0.1", "--port", str(port)]
    environment = {DATA_DIR_VARIABLE: str(data_dir), "DAGSTER_HOME": str(home)}
    # Dagster takes a dagster.yaml or a .env in the working folder to be meant for it.
    os.chdir(data_dir)
    # A shell's `&` ignores SIGINT, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execve(sys.executable, command, os.environ | environment)
