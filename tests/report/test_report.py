import base64
import json
import re
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from answers.fabricated import VARIANTS, random_world, typed_world
from answers.pbg_alone import save_random_model
from support import clustered_triples, command, epoch_records, settings, train, write_rows

import pbg_rs
from pbg_rs.errors import UserError
from pbg_rs.ingest import import_graph

TRIPLES = clustered_triples()
HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "</table><!-- &amp; {{ 7 * 7 }}",
    r"$\frac{a$ costs $5",
    "首都 עיר 🙂",
    "items",
]


class Page(HTMLParser):
    """What a browser would find: tags, text, the rows of each table, and the charts' labels."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.tables, self.charts = set(), [], {}, {}
        self._pieces, self._cell_start = [], 0
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join("".join(self._pieces).split())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.addresses += [attributes[key] for key in ("src", "href") if key in attributes]
        if tag == "table":
            self._rows = self.tables[attributes["id"]] = []
        elif tag == "tr":
            self._rows.append([])
        elif tag in ("td", "th"):
            self._cell_start = len(self._pieces)
        elif tag == "img":
            svg = base64.b64decode(attributes["src"].partition(",")[2]).decode()
            ElementTree.fromstring(svg)
            # matplotlib draws text as outlines, and repeats it in a comment.
            self.charts[attributes["alt"][7:]] = re.findall("<!-- (.*?) -->", svg)

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self._rows[-1].append("".join(self._pieces[self._cell_start :]).strip())

    def handle_data(self, data):
        self._pieces.append(data)

    def column(self, table, heading):
        header, *rows = self.tables[table]
        return {row[0]: row[header.index(heading)] for row in rows}


def report(checkpoint, folder, *arguments, **options):
    figures = pbg_rs.load(checkpoint).report(folder / "page.html", *arguments, **options)
    return figures, Page(folder / "page.html")


def trained_on(folder, **splits):
    files = {name: write_rows(folder / f"{name}.tsv", rows) for name, rows in splits.items()}
    import_graph(files.pop("train"), folder / "run", **files)
    return train(settings(folder / "run", folder / "model"))


def reconfigure(checkpoint, **keys):
    path = checkpoint / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))
    return checkpoint


@pytest.fixture(scope="module")
def model(graph, tmp_path_factory):
    keys = {"num_epochs": 12, "validate_every": 2, "margin": 1.25, "limit": 3.5}
    return train(settings(graph, tmp_path_factory.mktemp("model"), **keys))


@pytest.fixture
def no_charts(monkeypatch):
    """Drawing takes most of a report's time."""
    blank = f"data:image/svg+xml;base64,{base64.b64encode(b'<svg/>').decode()}"
    for chart in ("loss", "valid_mrr", "scores", "margins", "score_against_margin", "reliability"):
        monkeypatch.setattr(f"pbg_rs.report.charts.{chart}", lambda _: blank)


def test_the_command_writes_a_page_with_the_figures_of_eval_and_classify(model, tmp_path):
    figures = json.loads(command("pbg-rs", "report", model, "--json", cwd=tmp_path).stdout)
    page, loaded = Page(tmp_path / "report.html"), pbg_rs.load(model)
    ranked, classified = loaded.evaluate(baselines=True), loaded.classify()
    assert (figures["link_prediction"], figures["triple_classification"]) == (ranked, classified)
    assert figures["left_out"] == {} and "ampled" not in page.text
    assert f"MRR{ranked['filtered']['mrr']:.3f}filtered, test" in page.text
    assert page.column("by-side", "Hits@1")["Both, raw"] == f"{ranked['raw']['hits@1']:.3f}"
    for key in ("category", "relation"):
        assert page.column(f"by-{key}", "Head Hits@10") == {
            name: f"{row['head']['hits@10']:.3f}" for name, row in ranked[f"by_{key}"].items()
        }
    assert page.column("accuracy", "Accuracy") == {
        name: f"{row['accuracy']:.3f}" for name, row in classified["by_relation"].items()
    }
    low, high = ranked["baselines"]["neighbours"]["difference"]["mrr_interval"]
    assert page.column("differences", "MRR")["Neighbours"].endswith(f"({low:+.3f} to {high:+.3f})")
    assert list(page.column("estimates", "MRR")) == ["This model", "Frequency", "Neighbours"]
    assert list(page.column("reliability", "Share that is true").values()) == [
        f"{part['true']:.3f}" for part in figures["probabilities"]["bins"]
    ]
    assert "perfect" in page.charts["Reliability"]

    _, best = max((r["valid"]["mrr"], r["epoch"]) for r in epoch_records(model) if "valid" in r)
    assert f"best: epoch {best}" in page.charts["Validation"]
    assert f"this checkpoint: epoch {best}" in page.charts["Training loss"]
    assert {"γ2 = 3.5", "γ1 + γ2 = 4.75"} <= set(page.charts["True and false triples"])
    assert {"γ1 = 1.25", "γ2 = 3.5"} <= set(page.charts["Score against margin"])
    assert "γ1 = 1.25" in page.charts["Margins"] and "validate_every2" in page.text
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    assert not page.tags & {"script", "link", "iframe"}


def test_the_best_epoch_is_neither_the_last_nor_the_one_that_is_read(tmp_path):
    checkpoint = random_world(edges=0).write(tmp_path, version=8)
    records = [
        {"epoch": n, "version": 2 * n, "seconds": 30 * n, "loss": 1 / n, "valid": {"mrr": mrr}}
        for n, mrr in enumerate([0.1, 0.4, 0.4, 0.3, 0.2], 1)
    ]
    (checkpoint / "metrics.jsonl").write_text("\n".join(map(json.dumps, records)) + '\n{"ep')
    _, page = report(reconfigure(checkpoint, validation_edges=9), tmp_path)
    assert {"best: epoch 2", "this checkpoint: epoch 4"} <= set(page.charts["Validation"])
    assert "to epoch 5 in 0:02:30. Validation was best at epoch 2, with MRR 0.400" in page.text


@pytest.mark.parametrize("variant", VARIANTS)
def test_shares_follow_each_models_formula(variant, tmp_path, no_charts):
    """Each relation has one edge between two types of which only the tails offer a choice."""
    relations = [(f"r{i}", "one", "two") for i in range(30)]
    world = random_world(variant, {"one": ["h"], "two": ["true", "false"]}, relations, edges=0)
    world.edges = [("h", relation, "true") for relation in range(30)]
    true, false = (
        np.array([-world.score("h", relation, tail) for relation in range(30)])
        for tail in ("true", "false")
    )
    margin, limit = np.median(false - true), np.median(true)
    loss = {"loss_fn": "ranking_limit", "margin": margin, "limit": limit, "limit_weight": 1}
    figures, page = report(reconfigure(world.write(tmp_path), **loss), tmp_path)
    assert figures["score_distributions"]["shares"] == {
        "ordered": np.mean(true < false),
        "beyond_margin": 0.5,
        "within_limit": 0.5,
        "both": np.mean((false - true >= margin) & (true <= limit)),
        "false_beyond_sum": np.mean(false >= margin + limit),
    }
    assert "trained on these edges" in page.text


@pytest.mark.parametrize(
    ("loss", "shares"),
    [
        ({"loss_fn": "softmax"}, {"ordered"}),
        ({"loss_fn": "ranking"}, {"ordered", "beyond_margin"}),
        ({"loss_fn": "ranking_limit", "limit_weight": 0}, {"ordered", "beyond_margin"}),
    ],
)
def test_only_terms_that_the_loss_had_are_marked(loss, shares, tmp_path, no_charts):
    checkpoint = reconfigure(typed_world().write(tmp_path, 2), margin=1, limit=2, **loss)
    figures, page = report(checkpoint, tmp_path)
    assert set(figures["score_distributions"]["shares"]) == shares and "no limit" in page.text


def test_names_are_shown_as_they_are_and_never_run(tmp_path):
    names = [*HOSTILE, "bell\a \u202eback \ud800"]
    world = random_world(relations=[(name, "all", "all") for name in names])
    checkpoint = world.write(tmp_path / "<u>$^$")
    _, page = report(checkpoint, tmp_path, str(checkpoint.parent / "graph" / "train"))
    assert set(page.column("by-relation", "MRR")) == {*HOSTILE, r"bell\x07 \u202eback \ud800"}
    assert not page.tags & {"script", "u"} and "<u>$^$/model" in page.text
    assert len(page.addresses) == len(page.charts) + 6  # and the links to the sections


def test_a_collapsed_model_is_drawn(tmp_path):
    world = random_world(relations=[("r", "all", "all")])
    world.entities["all"] = {name: 0 * vector for name, vector in world.entities["all"].items()}
    figures, page = report(world.write(tmp_path), tmp_path)
    assert figures["score_distributions"]["shares"] == {"ordered": 0} and len(page.charts) == 3


def test_a_checkpoint_of_pbg_alone_without_edges_says_what_it_lacks(tmp_path):
    save_random_model(tmp_path, ["diagonal"])
    figures, page = report(tmp_path, tmp_path)
    assert len(figures["left_out"]) == 5 and "diagonal" in page.text
    assert all(reason in page.text for reason in figures["left_out"].values())


@pytest.mark.parametrize(("has", "lacks"), [("valid", "test"), ("test", "valid")])
def test_one_held_out_split_is_enough_for_all_but_classification(has, lacks, tmp_path, no_charts):
    checkpoint = trained_on(tmp_path, train=TRIPLES[100:], **{has: TRIPLES[:100]})
    figures, page = report(checkpoint, tmp_path)
    assert figures["link_prediction"]["protocol"]["split"] == has
    assert figures["score_distributions"]["split"] == has
    assert list(figures["left_out"]) == ["probabilities", "triple_classification"]
    assert f"has no {lacks} edges" in page.text and "No validation curve" in page.text


def test_a_sample_is_labelled_and_keeps_the_share_of_false_triples(tmp_path, no_charts):
    def labelled(triples):
        return [(*triple, 1) for triple in triples] + [(t, r, h, -1) for h, r, t in triples[::2]]

    splits = {"valid": labelled(TRIPLES[:100]), "test": labelled(TRIPLES[100:200])}
    checkpoint = trained_on(tmp_path, train=TRIPLES[200:], **splits)
    options = {"sample": 40, "candidates": 30, "seed": 5}
    figures, page = report(checkpoint, tmp_path, **options)
    assert figures["link_prediction"] == pbg_rs.load(checkpoint).evaluate(**options)
    assert figures["score_distributions"]["pairs"] == 40
    assert figures["triple_classification"]["triples"] == 60
    assert figures["probabilities"]["base_rate"] == 2 / 3
    for words in ("Sampled edges", "Sampled candidates", "False triples are labelled"):
        assert words in page.text


def test_a_long_table_keeps_the_largest_relations(model, tmp_path, monkeypatch, no_charts):
    monkeypatch.setattr("pbg_rs.report.page._MOST_RELATIONS", 2)
    _, page = report(model, tmp_path)
    tested = [relation for _, relation, _ in TRIPLES[: len(TRIPLES) // 10]]
    counts = sorted(map(tested.count, set(tested)), reverse=True)
    assert list(map(int, page.column("by-relation", "Edges").values())) == counts[:2]
    assert "The 2 largest of 4 relations" in page.text


def test_only_a_report_is_replaced_unasked(model, tmp_path, no_charts):
    out = tmp_path / "page.html"
    out.write_text("<!DOCTYPE html>\nmine")
    with pytest.raises(UserError, match="--overwrite"):
        report(model, tmp_path)
    assert out.read_text().endswith("mine")
    assert "Sampled" in report(model, tmp_path, sample=9, overwrite=True)[1].text
    assert "Sampled" not in report(model, tmp_path)[1].text


def test_a_failed_write_leaves_the_earlier_report(model, tmp_path, monkeypatch, no_charts):
    def fail(descriptor):
        raise OSError("No space left on device")

    before = report(model, tmp_path)[1].text
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="No space"):
        report(model, tmp_path, sample=9)
    assert Page(tmp_path / "page.html").text == before


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        (".", {"overwrite": True}, "not a file"),
        ("file/a/page.html", {}, "not a folder"),
        ("page.html", {"sample": 0}, "sample must be at least 1"),
        ("page.html", {"base_rate": 5}, "between 0 and 1"),
        ("page.html", {"split": "tset"}, "Did you mean 'test'"),
    ],
)
def test_mistakes_are_refused(model, tmp_path, out, options, message):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=message):
        pbg_rs.load(model).report(tmp_path / out, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_missing_extra_is_named(model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(UserError, match=r"\[report\]"):
        report(model, tmp_path)


def test_baselines_that_do_not_fit_are_left_out_of_a_report(graph, tmp_path, monkeypatch):
    model = pbg_rs.load(train(settings(graph, tmp_path / "model")))
    monkeypatch.setattr("pbg_rs.inference.baselines.usable_memory", lambda: 1000)
    figures = model.report(tmp_path / "report.html")
    assert "baselines" not in figures["link_prediction"]
    assert "1 kB is free" in (tmp_path / "report.html").read_text()
    with pytest.raises(UserError, match="1 kB is free"):
        model.evaluate(baselines=True)
