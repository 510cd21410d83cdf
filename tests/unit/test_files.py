import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from py_scheduler.files import limits
from py_scheduler.files.documents import read
from py_scheduler.files.write import as_yaml
from py_scheduler.files.yaml_text import YamlText
from py_scheduler.model.errors import BadInput

HEAD = "apiVersion: v1\nkind: Pod\n"
JSON_HEAD = '{"apiVersion": "v1", "kind": "Pod",\n'
CLEAN = f"{HEAD}metadata: {{name: é}}\n---\n{HEAD}metadata: {{name: b}}\n"
PODS = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}} for name in "éb"]
LIST = {"apiVersion": "v1", "kind": "List", "items": PODS}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content):
        (tmp_path / "f").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(["f"])

    return load


SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "joined with marks": "\ufeff" + CLEAN.replace("---\n", "---\n\ufeff"),
    "empty documents": f"# note\n---\n---\n{CLEAN}---\n# end\n",
    "anchors": "kind: List\nitems:\n- &p {apiVersion: v1, kind: Pod, metadata: {name: é}}\n"
    "- {<<: [*p, {kind: Node}], metadata: {name: b}}",
    "json list": json.dumps(LIST, indent="\t"),
    "json from PowerShell": json.dumps(LIST, indent=4).replace("\n", "\r\n").encode("utf-16"),
    "json array": json.dumps(PODS),
    "json lines": "\n".join(map(json.dumps, PODS)),
    "json with a trailing comma": json.dumps(LIST)[:-2] + ",]}",
    "json, then yaml": json.dumps(PODS[0]) + f"\n...\n---\n{HEAD}metadata: {{name: b}}",
    "anchor defined again": CLEAN.replace("v1", "&a v1").replace(": Pod", ": &a Pod"),
    "json documents": "\n---\n".join(map(json.dumps, PODS)),
    "nested lists": json.dumps({**LIST, "items": [LIST, {"kind": "List", "items": None}]}),
    "typed list": json.dumps({**LIST, "kind": "PodList", "items": [{"metadata": pod["metadata"]} for pod in PODS]}),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(load, form):
    assert [document.value for document in load(SAVED[form])] == PODS


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *{"y": True, "Off": False, "~": None, "'no'": "no", "!!str 1": "1", "=": "="}.items(),
        *{"010": 8, "08": 8, "0x1F": 31, "1_000": 1000, "1e3": 1000, "2.0": 2, ".5": 0.5}.items(),
        *((text, text) for text in ("12:30", "2026-01-02T03:04:05Z", "2026-01-02", "1,5", "500m", "1.2.3", "._5")),
    ],
)
def test_scalars_mean_what_they_do_to_kubectl(load, written, value):
    found = load(f"{HEAD}x: {written}")[0].value["x"]
    assert (found, type(found)) == (value, type(value))


BOMB = HEAD + "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
MISTAKES = {
    "indentation": (HEAD + "spec:\n    a: 1\n  b: 2\n", "f:5: invalid YAML.*check the indentation"),
    "tab": (HEAD + "spec:\n\ta: 1\n", "f:4: .*not tabs"),
    "no-break space": (HEAD + "spec:\n\xa0\xa0a: 1\n", "f:4: .*no-break"),
    "duplicate": (HEAD + "spec:\n  a: 1\n  a: 2\n", "f:5: duplicate key 'a'"),
    "no separator": (HEAD + HEAD, "f:3: .*--- missing"),
    "decimal comma": (HEAD + "x: {cpu: 1,5}", "f:3: .*like 1.5"),
    "json decimal comma": (JSON_HEAD + '"cpu": 1,5}', "f:2: .*like 1.5"),
    "json duplicate": (JSON_HEAD + '"x": {"kind": "{", "a": 1,\n"a": 2}}', "f:3: duplicate key 'a'"),
    "json duplicate beside an escaped colon": (JSON_HEAD + '"a": 1, "a": "\\u003a"}', "f:2: duplicate key 'a'"),
    "json cut short": (JSON_HEAD + '"a": [1,', "f:3: invalid YAML or JSON.*did not find"),
    "json broken in a stream": ((JSON_HEAD + '"a": 1}\n') * 2 + JSON_HEAD + '"a" 1}', "f:6: .*column 5"),
    "json comment": (JSON_HEAD + '/* c */ "a": 1}', "f:2: .*remove the comment"),
    "json NaN": (JSON_HEAD + '"a": NaN}', "f:2: NaN is not a finite"),
    "half a surrogate": (JSON_HEAD + '"a": "\\ud800"}', "f:2: .*invalid Unicode character escape"),
    "infinity": (HEAD + "a: .inf", "f:3: .*not a finite"),
    "tag": (HEAD + "a: !secret x", "f:3: .*!secret"),
    "template": (HEAD + "a: {{ name }}", "f:3: .*template"),
    "latin-1": ((HEAD + "a: é").encode("latin-1"), "f:3: not valid UTF-8"),
    "control character": (HEAD + "a: \x01", "f:3: not YAML"),
    "no kind": (HEAD + "---\napiVersion: v1\n", "f:4: kind: is required"),
    "no apiVersion": ("kind: Pod", "f:1: apiVersion: is required"),
    "kind in lower case": ("apiVersion: v1\nkind: pod", "f:2: kind: v1 has no kind 'pod'; use Pod"),
    "misspelt kind": ("apiVersion: scheduling.k8s.io/v1beta1\nkind: PodGrup", "f:2: .*use PodGroup"),
    "kind with a space": ("apiVersion: v1\nkind: 'Config Map'", "f:2: .*not the name of a kind"),
    "merge that kubectl reads otherwise": (HEAD + "a: &a {p: 1}\nb: {p: 2, <<: *a}", "f:4: .*put << first"),
    "no-break space after a key": ("apiVersion:\xa0v1\nkind: Pod", "no-break space"),
    "fence": (f"```yaml\n{HEAD}```", "f:1: .*Markdown fence"),
    "fence around json": (f"```json\n{json.dumps(LIST)}\n```\n", "f:1: .*Markdown fence"),
    "closing fence": (f"{json.dumps(LIST)}\n```\n", "f:2: .*Markdown fence"),
    "prose": ("hello", "f:1: expected an object"),
    "misspelt items": ("kind: List\nitem: []", "f:2: item: unknown field; did you mean items"),
    "alias cycle": (HEAD + "a: &a [*a]", "f:3: the alias"),
    "alias bomb": (BOMB, "aliases expand"),
    "deep yaml": (HEAD + "a: " + "[" * 100_000, "f:3: nested more than 100"),
    "deep by aliases": (HEAD + f"a: &a {'[' * 60}{']' * 60}\nb: {'[' * 60}*a{']' * 60}", "f:4: nested"),
    "very deep json": (JSON_HEAD + '"a": ' + "[" * 100_000, "f:2: nested more than 100"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_names_its_place_and_cause(load, name):
    content, message = MISTAKES[name]
    with pytest.raises(BadInput, match=message):
        load(content)


@pytest.mark.parametrize("form", [HEAD + "a: %s", JSON_HEAD + '"s": "[[\\"{", "a": %s}'])
def test_the_depth_limit_is_exact(load, form):
    assert load(form % ("[" * 99 + "]" * 99))
    with pytest.raises(BadInput, match="nested"):
        load(form % ("[" * 100 + "]" * 100))


def test_oversized_input_is_refused(load, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    for attempt in (lambda: load(CLEAN), lambda: read(["-"])):
        with pytest.raises(BadInput, match="larger than the limit"):
            attempt()


@pytest.mark.parametrize("write", [lambda value: as_yaml([value]), lambda value: json.dumps(value, indent=1)])
def test_places(load, write):
    text = write({**LIST, "items": [PODS[0], {**PODS[1], "spec": {"containers": [{"name": "c"}, {"image": "i"}]}}]})
    document = load(text)[1]

    def line_of(word):
        return "f:" + str(text[: text.rindex(word)].count("\n") + 1)

    image = document["spec"]["containers"].items()[1]["image"]
    assert image.where == image.holding(None, "deeper").where == line_of("image")
    assert document["spec"]["absent"].where == line_of("spec")
    assert document.where == ("f:12" if text[0] == "{" else "f:8")


def test_a_whole_number_in_json_is_an_integer_however_it_is_written(load):
    assert repr(load(JSON_HEAD + '"x": [2.0, 1e3, 0.5]}')[0].value["x"]) == "[2, 1000, 0.5]"


def test_uses_of_an_anchor_are_independent(load):
    body = load(HEAD + "a: &x {n: [1]}\nb: *x")[0].value
    body["a"].clear()
    assert body["b"] == {"false": [1]}


def test_a_named_object_is_not_a_list(load):
    assert len(load("apiVersion: x/v1\nkind: AllowList\nmetadata: {name: a}\nitems: [b, c]")) == 1


def test_directories_and_standard_input(tmp_path, monkeypatch):
    for name in ("b.yaml", "a/c.JSON", "README.md", ".git/d.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(HEAD)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(HEAD.encode())))
    places = [document.where for document in read([str(tmp_path), "-"])]
    assert places == [f"{tmp_path}/a/c.JSON:1", f"{tmp_path}/b.yaml:1", "<stdin>:1"]
    with pytest.raises(BadInput, match=r"cannot read .*absent: No such file"):
        read([str(tmp_path / "absent")])


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.dictionaries(*[st.text("yn01.e_x<:-\n #é", max_size=4)] * 2, max_size=4))
def test_written_text_reads_back_as_text(value):
    assert YamlText("f", as_yaml([value])).values == [value]
