"""No page or link shows another thing than the one that it names."""

import re
import shutil
from urllib.parse import urlsplit

from sinhala_assets.serve.pages import pages_app
from sinhala_assets.serve.ports import announce, earlier_listeners
from sinhala_assets.store import Store
from sinhala_assets_tests.project import free_port
from sinhala_assets_tests.servers import serving


def opened(http, link):
    return http.get(urlsplit(link)._replace(scheme="", netloc="").geturl()).text


def voice_of(http, link):
    """The voice that a link to the try page chooses."""
    return re.search('data-voice="(.*?)"', opened(http, link))[1]


def test_an_evaluation_says_when_it_is_out_of_date(tuned):
    def evaluate(**config):
        return tuned.run(job="evaluate", config={"ops": {"voice_evaluation": {"config": config}}})

    made = evaluate(steps=1).assets["voice_evaluation"]
    with serving(pages_app(tuned.store)) as http:
        page = opened(http, made["listen"])
        assert ("<time>" in page, "out of date" in page) == (True, False)
        assert voice_of(http, made["try it"]) == "default, update 4"
        assert not evaluate(update=[3]).ok
        assert re.search("A later run failed: .* has no weights of update 3", http.get("/evaluation").text)
        assert tuned.train(updates=5).ok
        assert "The saved weights of default have changed" in opened(http, made["listen"])


def test_an_audit_says_when_its_inputs_have_changed(tuned, tmp_path):
    (corpus := tmp_path / "new.txt").write_text("c00|මම ගෙදර\nc01|ඔබ ආවා\n")
    tuned.set(corpus=[str(corpus)], audio=tuned.settings().audio)
    with serving(pages_app(tuned.store)) as http:
        assert "have changed since" in http.get("/audit").text
        tuned.run(job="audit")
        assert "out of date" not in http.get("/audit").text


def test_a_refused_export_is_not_green_and_try_it_opens_its_own_voice(tuned, tmp_path):
    def export(update, output):
        config = {"update": update, "output": str(output)}
        return tuned.run(job="export", config={"ops": {"sinhala_voice": {"config": config}}})

    (tmp_path / "taken").write_text("mine")
    refused = export(2, tmp_path / "taken")
    assert (refused.ok, refused.assets, "is a file" in refused.error) == (False, {}, True)
    first, second = (export(update, tmp_path / "voice").assets["sinhala_voice"] for update in (2, 4))
    trained = tuned.train(updates=5).assets["finetuned_model"]
    (tuned.root / "finetunes/.DS_Store").touch()
    with serving(pages_app(tuned.store)) as http:
        about = http.get("/v1/audio/voices").json()["about"]
        earlier, later = (voice_of(http, made["try it"]) for made in (first, second))
        assert ("update 2" in about[earlier], later) == (True, f"exported to {tmp_path / 'voice'}")
        assert voice_of(http, trained["try it"]) == next(iter(about)) == "default, update 5"
        for voice in (later, "default, update 5"):
            assert http.post("/v1/audio/reading", json={"input": "5", "voice": voice}).json()["parts"] == [
                "පහ"
            ]
        shutil.rmtree(tmp_path / "voice")
        assert "update 4" in http.get("/v1/audio/voices").json()["about"][voice_of(http, second["try it"])]


def test_a_link_with_an_old_port_still_leads_to_its_own_folder(tmp_path):
    mine, other, old = Store(tmp_path / "mine"), Store(tmp_path / "other"), free_port()
    link = f"/review?folder={mine.id}"
    with serving(pages_app(mine)) as own, serving(pages_app(other)) as foreign:
        assert "another data folder" in foreign.get(link).text
        announce(mine, own.base_url.port, old)
        assert str(mine.root) in foreign.get(link, follow_redirects=True).text
    with earlier_listeners(mine, "127.0.0.1")[0] as listener:
        assert listener.getsockname()[1] == old
