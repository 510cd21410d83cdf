"""The web page in a real browser, against a sandbox."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from py_scheduler.sandbox.nodes import node
from py_scheduler.sandbox.processes import free_port
from tests.support import scenario, teams, users
from tests.support.cluster import pod, whole_node_job
from tests.support.page import served

ROOT = Path(__file__).parents[2]
VIEWS = ["/", "/waiting", "/groups", "/queues", "/what-if", "/work/default/PodGroup/workers"]
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def url(cluster):
    with served(f"--kubeconfig={cluster.sandbox.kubeconfig}", f"--namespace={cluster.namespace}") as url:
        yield url


def test_find_a_job_by_keyboard_read_why_add_a_node_and_see_it_bound(cluster, operator, url, page):
    operator()
    cluster.add_nodes(1)
    page.goto(f"{url}/waiting")
    expect(page.get_by_text("Nothing is waiting.")).to_be_visible()
    cluster.create_all(
        [whole_node_job("train", 2), whole_node_job("other", 2, pods={"nodeSelector": {"pool": "elsewhere"}})]
    )
    expect(page.get_by_role("row")).to_have_count(3)

    page.get_by_label("Search").fill("train")
    page.keyboard.press("Enter")
    expect(page.get_by_role("row")).to_have_count(2)
    assert "search=train" in page.url
    page.get_by_role("link", name="Job train").focus()
    page.keyboard.press("Enter")
    expect(page.locator(".message")).to_contain_text("1 of 2 pods fit")
    expect(page.locator(".remedies")).to_contain_text("fits with 1 more node like node-0")

    page.evaluate("window.neverReloaded = true")
    cluster.kubectl("create", "-f", "-", stdin=json.dumps(node("node-1")))
    expect(page.get_by_role("heading", level=1)).to_contain_text("Scheduled")
    expect(page.locator(".node.marked")).to_have_count(2)
    assert page.evaluate("window.neverReloaded")


def test_a_what_if_shows_places_and_victims_and_writes_nothing(cluster, url, page):
    cluster.add_nodes(2)
    cluster.create(pod("low", gpus=8, nodeName="node-0"))
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 9}
    page.goto(f"{url}/what-if")
    page.get_by_label("Paste").fill(
        yaml.safe_dump_all([urgent, whole_node_job("train", 2, pods={"priorityClassName": "urgent"})])
    )
    page.get_by_role("button", name="Try it").click()
    expect(page.get_by_text("2 pods would be placed")).to_be_visible()
    expect(page.locator(".names")).to_have_text(f"{cluster.namespace}/low")
    assert cluster.placements() == {"low": "node-0"} and not cluster.list("Job")

    page.get_by_label("Paste").fill("apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n\tcontainers: []")
    page.get_by_role("button", name="Try it").click()
    expect(page.locator("main .banner.bad")).to_contain_text("Line 5")


def test_a_what_if_without_pods_says_so(page, demo):
    page.goto(f"{demo}/what-if")
    page.get_by_label("Paste").fill("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")
    page.get_by_role("button", name="Try it").click()
    expect(page.get_by_text("makes no new pod")).to_be_visible()


def test_the_page_answers_while_a_what_if_is_stuck(page, tmp_path):
    nodes = json.dumps(scenario.node("only", gpu=8))
    (path := tmp_path / "cluster.json").write_text(nodes)
    with served("-f", path) as url:
        # A what-if reads the file again. As a pipe, the file holds it up for as long as we like.
        path.unlink()
        os.mkfifo(path)
        page.goto(f"{url}/what-if")
        page.get_by_label("Paste").fill(json.dumps(whole_node_job("train", 1)))
        page.get_by_role("button", name="Try it").click()
        with path.open("w") as pipe:  # This returns once the what-if has opened the other end.
            expect(page.get_by_text("Planning…")).to_be_visible()
            page.get_by_role("link", name="Cluster").click()
            expect(page.locator(".node .name")).to_have_text("only")
            page.go_back()
            expect(page.get_by_text("Planning…")).to_be_visible()
            pipe.write(nodes)
        expect(page.get_by_text("1 pod would be placed")).to_be_visible()


def test_the_model_filter_narrows_the_map_and_its_totals(cluster, url, page):
    for name, model in (("a-0", "A100"), ("h-0", "H100"), ("h-1", "H100")):
        cluster.add_node(name, labels={teams.MODEL: model})
    cluster.create_all([pod("old", gpus=1, nodeName="a-0"), pod("new", gpus=4, nodeName="h-1")])
    names, used = page.locator(".node .name"), page.locator(".figures dd").first
    page.goto(url)
    expect(used).to_have_text("5 of 24")
    page.get_by_label("Model").select_option("H100")
    page.get_by_role("button", name="Filter").click()
    expect(names).to_have_text(["h-0", "h-1"])
    expect(used).to_have_text("4 of 16")
    expect(page.get_by_label("Model")).to_have_value("H100")
    assert "model=H100" in page.url
    page.goto(f"{url}/?model=T4")
    expect(page.get_by_text("No node matches")).to_be_visible()
    page.get_by_role("link", name="Show all").click()
    expect(names).to_have_text(["a-0", "h-0", "h-1"])


def test_the_queues_view_shows_a_borrower_once_the_lender_has_work(cluster, new_cluster, url, page):
    def expect_row(team, **amounts):
        row = page.get_by_role("row").filter(has_text=team.namespace)
        for column, amount in amounts.items():
            expect(row.locator(f'[data-label="{column}"]')).to_have_text(str(amount))

    cluster.add_nodes(2)
    with new_cluster() as lender:
        cluster.create(teams.fair_queue(cluster.namespace, "4", "15", weight=2))
        cluster.create(teams.fair_queue(lender.namespace, "50%"))
        cluster.create_all([pod("big", gpus=8, nodeName="node-0"), pod("small", gpus=5, nodeName="node-1")])
        page.goto(f"{url}/queues")
        expect_row(cluster, Used=13, Borrowed=0, Entitled=13, Guaranteed=4, Limit=15, Waiting=0, Weight=2)
        lender.create(pod("wanted", gpus=6))
        expect_row(lender, Used=0, Borrowed=0, Entitled=6, Guaranteed=8, Limit="\N{EN DASH}", Waiting=6, Weight=1)
        expect_row(cluster, Used=13, Borrowed=3, Entitled=10)


def test_the_keyboards_focus_outlasts_an_update(cluster, url, page):
    cluster.create(pod("first"))
    page.goto(f"{url}/waiting")
    (link := page.get_by_role("link", name="Pod first")).focus()
    cluster.create(pod("second"))
    expect(page.get_by_role("row")).to_have_count(3)
    expect(link).to_be_focused()
    cluster.kubectl("delete", "pod", "first")
    expect(page.get_by_role("main")).to_be_focused()


@pytest.mark.parametrize(("left", "text"), [(6 * 3600 - 60, "within 6 h"), (30, "within 1 min"), (-600, "overdue")])
def test_a_bound_on_the_start_is_never_shown_as_sooner_than_it_is(page, tmp_path, left, text):
    group, *pods = scenario.flatten([scenario.leaf(1, created=0)])
    group["status"] = {"estimatedStart": {"time": scenario.timestamp(left), "basis": "Bound"}}
    (path := tmp_path / "cluster.yaml").write_text(yaml.safe_dump_all([group, *pods]))
    with served("-f", path) as url:
        page.goto(f"{url}/waiting")
        expect(page.locator('[data-label="Starts"]')).to_contain_text(text)


def test_names_and_messages_that_hold_markup_stay_text(page, tmp_path):
    said = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": MARKUP}]}
    objects = [scenario.node(MARKUP, gpu=1, zone=MARKUP, rack=MARKUP), scenario.pod(MARKUP, gpu=2, status=said)]
    (path := tmp_path / "cluster.yaml").write_text(yaml.safe_dump_all(objects))
    with served("-f", path) as url:
        page.goto(url)
        expect(page.locator(".node .name")).to_have_text(MARKUP)
        page.goto(f"{url}/waiting?search={MARKUP}")
        expect(page.locator(".why")).to_contain_text(MARKUP)
        page.get_by_role("link", name=f"Pod {MARKUP}").click()
        expect(page.locator(".message")).to_have_text(MARKUP)
        expect(page.locator(".remedies")).to_contain_text("requests 1 nvidia.com/gpu")
        expect(page.locator("img")).to_have_count(0)


def test_it_says_when_the_api_server_is_away_and_catches_up(cluster, url, page):
    cluster.add_nodes(1)
    page.goto(url)
    expect(page.locator(".node")).to_have_count(1)
    cluster.sandbox.stop_api_server()
    try:
        expect(page.get_by_text("Lost the cluster")).to_be_visible()
        expect(page.locator(".node")).to_have_count(1)
    finally:
        cluster.sandbox.start_api_server()
    cluster.add_node("later")
    expect(page.locator(".node")).to_have_count(2)
    expect(page.get_by_text("Lost the cluster")).to_be_hidden()


def test_it_says_when_its_own_server_is_away_and_catches_up(page):
    flags, port = ("-f", ROOT / "examples" / "demo"), free_port()
    with served(*flags, port=port) as url:
        page.goto(url)
    expect(page.get_by_text("doesn't answer")).to_be_visible()
    with served(*flags, port=port):
        expect(page.get_by_text("doesn't answer")).to_be_hidden()


def test_with_rights_in_one_namespace_it_shows_that_namespace(cluster, new_cluster, operator, page):
    operator()
    with new_cluster() as other, served(f"--kubeconfig={users.editor(cluster)}", f"-n{cluster.namespace}") as url:
        other.create(whole_node_job("secret", 2))
        other.wait_until(lambda: other.events("GangWaiting"))
        other.wait_until_pods_are_older()
        cluster.create(whole_node_job("mine", 2))
        page.goto(f"{url}/waiting")
        expect(page.get_by_text("You may read only the namespace")).to_be_visible()
        expect(page.get_by_role("row").nth(1)).to_contain_text("Job mine")
        expect(page.locator('[data-label="Position"]')).to_have_text("2")
        assert "secret" not in page.content() and other.namespace not in page.content()
        page.get_by_role("link", name="What if").click()
        expect(page.get_by_text("py-scheduler-reader")).to_be_visible()


@pytest.mark.parametrize("path", VIEWS)
def test_no_view_is_wider_than_a_narrow_window(page, demo, path):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.goto(demo + path).ok
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


# For each element that has text of its own: that text, its colour, and the colour behind it.
COLOURS_OF_TEXT = """[...document.body.querySelectorAll("*")].flatMap((element) => {
    const text = [...element.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE).map((node) => node.data);
    if (!text.join("").trim() || !element.checkVisibility()) return [];
    let behind = element;
    while (getComputedStyle(behind).backgroundColor === "rgba(0, 0, 0, 0)") behind = behind.parentElement;
    return [[text.join(""), getComputedStyle(element).color, getComputedStyle(behind).backgroundColor]];
})"""


def luminance(colour):
    """As the Web Content Accessibility Guidelines define it, from 0 for black to 1 for white."""
    parts = (int(part) / 255 for part in re.fullmatch(r"rgb\((\d+), (\d+), (\d+)\)", colour).groups())
    red, green, blue = (part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("path", VIEWS)
def test_every_view_follows_the_systems_colour_scheme_and_stays_legible(page, demo, path, scheme):
    page.emulate_media(color_scheme=scheme)
    assert page.goto(demo + path).ok
    background = luminance(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert background < 0.1 if scheme == "dark" else background > 0.8
    texts = page.evaluate(COLOURS_OF_TEXT)
    assert texts
    for text, *colours in texts:
        darker, lighter = sorted(map(luminance, colours))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, (text, colours)  # the guidelines' least contrast


@pytest.fixture(scope="module")
def demo():
    with served("-f", ROOT / "examples" / "demo", "-f", ROOT / "examples" / "queues.yaml") as url:
        yield url


def test_it_works_from_a_wheel_outside_the_checkout(page, tmp_path, monkeypatch):
    quiet = {"check": True, "capture_output": True}
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT], **quiet)
    [wheel] = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", wheel], **quiet)
    shutil.copytree(ROOT / "examples" / "demo", tmp_path / "demo")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    imported = subprocess.run([sys.executable, "-c", "import py_scheduler; print(py_scheduler.__file__)"], **quiet)
    assert imported.stdout.decode().startswith(str(tmp_path / "site"))
    with served("-f", "demo") as url:
        page.goto(f"{url}/work/default/CompositePodGroup/training")
        expect(page.locator(".remedies")).to_contain_text("fits with")  # which takes the script, and a further process
        expect(page.locator(".tree")).to_have_css("list-style-type", "none")
