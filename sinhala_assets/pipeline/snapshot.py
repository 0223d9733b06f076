"""indicf5_snapshot: a verified copy of the upstream weights and base vocab."""

from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from sinhala_assets.errors import CircumstanceError, UserError, some
from sinhala_assets.f5.plan import EMA_STATE, sort_tensors
from sinhala_assets.f5.standin import NOTICE
from sinhala_assets.files import has_digest, log, read_chunks, write_chunks
from sinhala_assets.pipeline.changes import what_changed
from sinhala_assets.pipeline.display import Metadata, Rows
from sinhala_assets.pipeline.origin import BASE_VOCAB, Origin, hub_origin, local_file, local_origin
from sinhala_assets.pipeline.step import SNAPSHOT, UPSTREAM, Check, Step, Verdict, require_equal
from sinhala_assets.store import Build, Written
from sinhala_assets.text.vocab import read_vocab
from sinhala_assets.weights.formats import open_weights
from sinhala_assets.weights.source import is_float


class Snapshot(Step):
    name, version, group = SNAPSHOT, "1", "upstream"
    description = (
        "The upstream weights and their vocab, from the Hub at one commit or from a local path, "
        "copied into the data folder and verified by hash."
    )
    outside = (UPSTREAM,)
    checks = (
        Check("checksum", "Each file on disk has the hash that upstream gave for it."),
        Check("header_well_formed", "The weight files open, and their headers account for every byte."),
        Check("reference_layout", "The tensors are those of f5-tts's model in the configured architecture."),
    )

    # The commit that a tick saw. A tick itself sets `attempts` to 1 and `may_be_offline` to False.
    commit: str | None = None
    attempts = 4
    may_be_offline = True
    _offline = ""

    @cached_property
    def origin(self) -> Origin:
        source, revision = self.settings.source, self.settings.revision
        if self.settings.source_is_local:
            return local_origin(self.store, source)
        from sinhala_assets.hub import Hub, UnreachableError

        earlier = [
            b for b in self.store.builds(SNAPSHOT) if b.manifest.get("origin", {}).get("source") == source
        ]
        for build in earlier:
            if self.commit and build.manifest["origin"]["commit"] == self.commit:
                return Origin(**build.manifest["origin"])
        try:
            return hub_origin(Hub(self.attempts), source, self.commit or revision or None)
        except UnreachableError as error:
            for build in earlier if self.may_be_offline and not self.commit else ():
                origin = Origin(**build.manifest["origin"])
                if (
                    revision in ("", origin.commit, build.manifest["revision"])
                    and build.passed
                    and not build.altered()
                ):
                    self._offline = (
                        f"Offline: {error.cause}. Going on with the verified snapshot of commit "
                        f"{origin.commit}, which may not be the newest."
                    )
                    log.warning(self._offline)
                    return origin
            raise

    @cached_property
    def _files(self) -> dict[str, dict[str, Any]]:
        return self.origin.files | self._own_vocab()

    def recipe(self) -> dict[str, Any]:
        # Hashes and not the commit, which an edit of upstream's README changes too.
        digests = {name: file["digest"] for name, file in self._files.items()}
        origin, flags = self.origin, self.architecture.flags
        return {"source": origin.source, "files": digests, "stand_in": origin.stand_in, "architecture": flags}

    def write(self, folder: Path) -> Written:
        hashes = {name: self._fetch(file, folder / name) for name, file in self._files.items()}
        return Written(
            self.origin.main, hashes, {"origin": asdict(self.origin), "revision": self.settings.revision}
        )

    def _fetch(self, file: dict[str, Any], path: Path) -> str:
        if "path" in file:
            if write_chunks(path, read_chunks(Path(file["path"]))) != file["digest"]:
                raise CircumstanceError(file["path"], "changed while it was being copied", "Run again")
            return str(file["digest"])
        from sinhala_assets.hub import Hub, RemoteFile

        for build in self.store.builds(SNAPSHOT):
            for name, digest in build.manifest.get("recipe", {}).get("files", {}).items():
                have = digest == file["digest"] and (build.folder / name).is_file()
                if have and write_chunks(path, read_chunks(build.folder / name)) == build.hashes[name]:
                    return build.hashes[name]
        return Hub().download(RemoteFile(**file["remote"]), path)

    def describe(self, build: Build) -> Metadata:
        sizes = {name: (build.folder / name).stat().st_size for name in self._files}
        metadata: Metadata = {
            "source": self.origin.source,
            "commit": self.origin.commit or "none: a local source",
            "files": Rows(
                [{"file": n, "bytes": size, "sha256": build.hashes[n]} for n, size in sizes.items()]
            ),
        }
        if self.origin.stand_in:
            metadata["stand-in"] = NOTICE
        if self._offline:
            metadata["offline"] = self._offline
        before = self.store.published(SNAPSHOT)
        if before and before.key != build.key:
            metadata |= what_changed(before, build)
        return metadata

    def checksum(self, build: Build) -> Verdict:
        digests = build.manifest.get("recipe", {}).get("files", {})
        wrong = [name for name, digest in digests.items() if not has_digest(build.folder / name, digest)]
        if wrong or not digests:
            cause = f"{some(wrong) or 'the manifest'} is not what upstream gave"
            raise UserError(build.folder, cause, "Materialize the snapshot again")
        return Verdict(True, f"{len(digests)} files have upstream's hashes")

    def header_well_formed(self, build: Build) -> Verdict:
        weights = open_weights(build.path)
        return Verdict(True, f"{len(weights.names())} tensors in {weights.format}")

    def reference_layout(self, build: Build) -> Verdict:
        weights = open_weights(build.path)
        kept, dropped = sort_tensors(weights)
        if not (build.folder / BASE_VOCAB).exists():
            cause = "has no base vocab beside it (checkpoints/vocab.txt or vocab.txt)"
            raise UserError(
                build.path, cause, "Give --base-vocab the vocab that these weights were trained on"
            )
        reference, _ = self.real_ema(tokens := len(read_vocab(build.folder / BASE_VOCAB).tokens))
        reference = {name: entry for name, entry in reference.items() if name not in EMA_STATE}
        # Any float type will do, since it is widened to F32.
        layout = {
            name: ("F32" if is_float(weights.dtype(stored)) else weights.dtype(stored), weights.shape(stored))
            for name, stored in kept.items()
        }
        what = f"the architecture {self.architecture.name} with a base vocab of {tokens} tokens"
        require_equal(build.path, layout, reference, what, "Check --architecture and the base vocab")
        return Verdict(True, f"{len(kept)} tensors fit {what}; {len(dropped)} others will be dropped")

    def _evaluate(self, check: Any, build: Build) -> Verdict:
        verdict = super()._evaluate(check, build)
        if verdict.passed or build.touched():
            return verdict
        # The copy is faithful, so the file to mend is the original.
        message = verdict.message
        for name, file in (build.manifest["origin"]["files"] | self._own_vocab()).items():
            original = file.get("path") or "hf://{repo}/{name}".format(**file["remote"])
            message = message.replace(str(build.folder / name), original)
        return Verdict(False, message)

    def _own_vocab(self) -> dict[str, dict[str, Any]]:
        path = self.settings.base_vocab
        return {BASE_VOCAB: local_file(self.store, Path(path))} if path else {}
