import time

import pytest
from playwright.sync_api import expect

from berth.api import names
from berth.api.scenarios import results
from berth.kube.objects import Meta, Pod, PodStatus
from berthctl.scenario.plan import Step
from berthctl.scenario.recording import Recorder
from berthctl.scenario.report import write_report

HOSTILE = [
    '</script><img src=x onerror="alert(1)">',
    '<a href="javascript:alert(1)">x</a><b>&amp; %{y} ${title} $title',
    "constructor",
    "__proto__",
]


def placed(name, place, **labels):
    return Pod(Meta(name, "default", name, labels=labels, annotations={names.PLACED_ON: place}))


def waiting(name, message):
    status = PodStatus(conditions=({"type": "PodScheduled", "message": message},))
    return Pod(Meta(name, "default", name), status=status)


def usage(cpu, **more):
    return results.Usage(2, {"cpu": 8000} | more, {"cpu": cpu} | more)


def attempt(target, good, bad, plugin="NodeResourcesFit", veto="Insufficient cpu"):
    verdicts = {good: {plugin: results.PASSED}, bad: {plugin: veto}}
    scores = {good: {plugin: results.PluginScore(7, 70, 140)}}
    nodes = results.NodeResults([bad, good], [good], results.PluginResults(verdicts, scores))
    step = results.Step(1, 0)
    return results.ScheduleResult(
        [target], [target], step=step, time=0.1, chosen=target, targets={target: nodes}
    )


def small_run(seconds=0.5):
    recorder = Recorder()
    recorder.begin_step(1)
    recorder.pod_changed(waiting("web", ""), 0)
    recorder.attempted("web", attempt("east", "roomy", "full"))
    recorder.pod_changed(placed("web", "east/roomy", tier="front"), seconds)
    recorder.end_step(Step(1), 1, {"east": usage(2000), "west": usage(0)})
    recorder.begin_step(2)
    recorder.pod_changed(waiting("huge", "0/2 nodes are available: 2 Insufficient memory."), 1)
    recorder.end_step(Step(2), 2, {"east": usage(6000), "west": usage(800)})
    return recorder.finish()


@pytest.fixture
def show(visit, tmp_path):
    def show_runs(runs):
        write_report(tmp_path / "report.html", runs)
        return visit(tmp_path / "report.html")

    return show_runs


def drawn(page, chart, axis):
    return page.evaluate(f"document.getElementById('{chart}').data.map(trace => trace.{axis})")


def test_the_charts_show_the_results(show):
    page = show({"trial": small_run()})
    assert drawn(page, "usage", "y") == [[25, 75], [0, 10]]
    expect(page.locator("#usage .legendtext")).to_have_text(["east", "west"])
    assert drawn(page, "waits", "x") == [[0.5, 0.5, 0.525]]
    assert drawn(page, "pending", "y") == [[0, 1]]
    page.get_by_role("button", name="memory", exact=True).click()
    expect(page.locator("#usage svg")).to_have_count(0)


def test_a_pod_is_found_by_its_label_or_its_reason_and_shows_its_decision(show):
    page = show({"trial": small_run()})
    page.locator("#reasons").get_by_text("Insufficient memory").click()
    expect(page.locator("#decision h3")).to_have_text("default/huge Pending")
    page.get_by_role("searchbox").fill(" TIER=front ")
    expect(page.locator("#matches")).to_have_text("1 of 2")
    rows = page.locator("#decision details details tbody tr")
    expect(rows).to_have_text(["roomyChosen1401407 → 70", "fullNodeResourcesFit: Insufficient cpu"])
    page.get_by_role("searchbox").fill("nothing like it")
    expect(page.locator("#decision")).to_have_text("No pod matches.")


def test_two_runs_are_compared(show):
    page = show({"quick": small_run(), "slow": small_run(30)})
    expect(page.locator("#compared tr", has_text="Median")).to_have_text("Median wait500 ms30 s")
    page.get_by_role("button", name="slow").click()
    expect(page.locator("#decision")).to_contain_text("after 30 s")


def test_a_run_that_failed_at_once_says_why(show):
    recorder = Recorder()
    recorder.fail("operation 'a': no such cluster")
    expect(show({"empty": recorder.finish()}).locator("#notices")).to_contain_text("no such")


@pytest.mark.parametrize("text", HOSTILE)
def test_hostile_text_stays_text(show, text):
    recorder = Recorder()
    recorder.begin_step(1)
    recorder.note(text)
    recorder.attempted(text, attempt(text, "good", text, text, text))
    recorder.pod_changed(placed(text, f"{text}/good", **{text: text}), 1)
    recorder.pod_changed(waiting("other", text), 1)
    recorder.end_step(Step(1), 1, {text: usage(2000, **{text: 1})})
    page = show({text: recorder.finish(), "plain": small_run()})
    for place in ("#title", "#notices", "#usage .legendtext", "#reasons", "#decision code"):
        expect(page.locator(place)).to_contain_text(text)
    expect(page.locator("#waits .legendtext").first).to_have_text(text)
    expect(page.locator("#decision h3")).to_have_text(f"default/{text} Placed")
    expect(page.locator("#decision details details")).to_contain_text(f"{text}: {text}")
    page.locator("#pending .bars .point").first.hover(force=True)
    expect(page.locator("#pending .hovertext .name")).to_have_text(text)
    expect(page.locator("body img, body a")).to_have_count(0)


def test_100_000_pods_in_100_clusters(visit, tmp_path):
    recorder = Recorder()
    recorder.begin_step(1)
    for n in range(100_000):
        recorder.pod_changed(placed(f"pod-{n}", f"c-{n % 100}/node-{n // 100}", app=f"a{n % 7}"), n)
    recorder.end_step(Step(1), 1, {f"c-{n}": usage(80 * n) for n in range(100)})
    write_report(tmp_path / "report.html", {"large": recorder.finish()})
    begun = time.monotonic()
    page = visit(tmp_path / "report.html")
    opened = time.monotonic()
    page.get_by_role("searchbox").fill("pod-99999")
    expect(page.locator("#decision")).to_contain_text("Placed on c-99/node-999")
    print(f"opened in {opened - begun:.2f}s, found in {time.monotonic() - opened:.2f}s")
    assert drawn(page, "usage", "z") == [[[n] for n in range(100)]]
    assert page.evaluate("document.querySelectorAll('*').length") < 3000
