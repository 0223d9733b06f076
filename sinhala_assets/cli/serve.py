"""`serve`: exported voices, for apps to call."""

import os
from argparse import Namespace

from sinhala_assets.errors import UserError, some
from sinhala_assets.names import API_KEY_VARIABLE
from sinhala_assets.options import Hardware
from sinhala_assets.serve.guard import is_loopback
from sinhala_assets.serve.server import address_of, listen, run
from sinhala_assets.serve.voices import name_of, voices_app


def main(arguments: Namespace) -> int:
    key = os.environ.get(API_KEY_VARIABLE, "").strip()
    if not (key or is_loopback(arguments.host)):
        cause = "is beyond loopback, where anyone could use the voice"
        raise UserError("`host`", cause, f"Set {API_KEY_VARIABLE} to a secret that clients must send")
    if not (key.isascii() and key.isprintable()):
        raise UserError(API_KEY_VARIABLE, "has characters that a header cannot carry", "Use ASCII")
    with listen(arguments.host, arguments.port) as listener:
        app = voices_app(arguments.voice, Hardware(arguments.device, arguments.precision), key)
        names, address = some([*map(name_of, arguments.voice)], 20), address_of(listener)
        print(f"Serving {names} at {address}/v1, with a page at {address}. Ctrl-C stops it.", flush=True)
        run(app, listener, log_requests=True)
    return 0
