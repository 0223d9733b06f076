"""How quick the review page's server is with many clips. It repeats the rows of a data folder's audit."""

import argparse
import time
from pathlib import Path
from statistics import median

import pandas as pd
from fastapi.testclient import TestClient

from sinhala_assets.audit.decision_file import write_reviews
from sinhala_assets.audit.review import RowFinder
from sinhala_assets.audit.table import read_table, write_table
from sinhala_assets.names import AUDIT
from sinhala_assets.records import Contents
from sinhala_assets.serve.pages import pages_app
from sinhala_assets.store import BuildPlan, Store
from sinhala_assets.transcripts.utterance import Choice


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a data folder with an audit")
    parser.add_argument("scratch", type=Path, help="a new folder")
    parser.add_argument("--clips", type=int, default=20_000)
    arguments = parser.parse_args()
    table, store = read_table(Store(arguments.data).builds(AUDIT)[0].path), Store(arguments.scratch)
    table = table[table["audio"] != ""]
    table = pd.concat([table] * (arguments.clips // len(table) + 1), ignore_index=True)[: arguments.clips]
    for column in ("id", "text"):
        table[column] += "-" + table.index.astype(str)
    build, _ = store.get_or_build(
        BuildPlan(AUDIT, "", {}, {}),
        lambda folder: Contents("table", {"table": write_table(folder / "table", table)}),
    )
    store.set_latest(build)

    def milliseconds(method: str, addresses: list[str], **more: object) -> str:
        times = []
        for address in addresses:
            start = time.perf_counter()
            client.request(method, address, **more).raise_for_status()
            times.append(time.perf_counter() - start)
        return f"{1000 * median(times):,.0f}"

    print("| decided already | first page, ms | later pages | a clip | a decision |\n|---|---|---|---|---|")
    for share in (0, 0.1, 1):
        decided, finder = range(int(share * len(table))), RowFinder(list(table.itertuples()), store)
        write_reviews(store, (finder.review_of(at, Choice.DROP, "") for at in decided))
        client = TestClient(pages_app(store), "http://127.0.0.1")
        clips = [f"/clips/{build.key}/{int(len(table) * (n + share) / 10)}" for n in range(9)]
        figures = (
            milliseconds("GET", ["/review"]),
            milliseconds("GET", [f"/review?decision=drop&from={50 * n}" for n in range(9)]),
            milliseconds("GET", clips),
            milliseconds("PUT", [f"{clip}/decision" for clip in clips], json={"decision": "drop"}),
        )
        print("", f"{len(decided):,}", *figures, "", sep=" | ")


if __name__ == "__main__":
    main()
