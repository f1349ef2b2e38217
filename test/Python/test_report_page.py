"""The HTML report, in headless Chromium."""

import itertools
import math
import shutil

import pytest
from playwright.sync_api import sync_playwright

from analysis_support import Network, report
from report_support import (
    HOSTILE_NAMES,
    SCHEMES,
    analyses,
    budget,
    choice,
    made_up_outcome,
    named_network,
    point,
    with_outcome,
)
from support import opt

BARE_OP = """
func.func @main(%x: tensor<4x8xf32>, %scale: tensor<f32>) -> tensor<4x8xi8> {
  %q = "qopt.quantize"(%x, %scale) <{scheme = #qopt.scheme<i8, symmetric>}>
       : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xi8>
  return %q : tensor<4x8xi8>
}
"""


@pytest.fixture(scope="module")
def tab():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need Debian's chromium"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        yield browser.new_page(offline=True, viewport={"width": 1280, "height": 800})
        browser.close()


@pytest.fixture
def show(tab, tmp_path):
    """Opens the report of a model. Afterwards, no page may have erred or loaded anything."""
    opened, requests, errors = [], [], []
    listeners = {
        "request": lambda request: requests.append(request.url),
        "console": lambda message: errors.append(message.text),
        "pageerror": lambda error: errors.append(error),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_report(model, *flags):
        path = tmp_path / f"report{len(opened)}.html"
        opt(model, *flags, f"--qopt-report=output={path}", "-o", "/dev/null")
        opened.append(path.as_uri())
        tab.goto(path.as_uri())
        assert errors == []
        for word in ("NaN", "undefined", "null", "Infinity", "[object"):
            assert word not in tab.inner_html("main")
        return tab

    yield open_report
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert errors == []
    assert requests == opened


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """A calibrated model with every analysis. Its layers' order is not that of their names."""
    net, model = named_network([f"h.{n}.fc" for n in (10, 9, 1, 2, 11)] + ["head"])
    folder = tmp_path_factory.mktemp("measured")
    return opt(model, f"--qopt-calibrate={net.save(folder)}", *analyses(net, folder))


def sections(page):
    return page.eval_on_selector_all("section", "nodes => nodes.map(node => node.id)")


def names(page, section="layers"):
    return page.locator(f"#{section} tbody tr:visible td:first-child").all_text_contents()


def boxes(page, selector):
    script = "nodes => nodes.map(node => node.getBoundingClientRect().toJSON())"
    return page.eval_on_selector_all(selector, script)


def spell(name):
    return "".join(c if c.isprintable() else f"\\u{{{ord(c):X}}}" for c in name)


def test_the_verdict_comes_first_and_figures_have_a_basis(show, measured):
    page = show(measured)
    assert " ".join(sections(page)) == (
        "verdict layers sensitivity heatmap costs histograms metrics method"
    )
    assert page.inner_text("#verdict h2") == report(measured)["verdict"]["headline"]
    assert page.locator(".tile .basis").count() == page.locator(".tile").count() == 6
    assert (
        page.locator("#layers th.number .basis").count()
        == page.locator("#layers th.number").count()
    )
    for title, basis in [("Size", "exact"), ("Time", "estimated"), ("KL", "measured")]:
        assert page.inner_text(f"#layers th:has(:text-is('{title}')) .basis") == basis

    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    page.set_viewport_size({"width": 1280, "height": 800})


def test_sorting_and_filtering(show, measured):
    page, layers = show(measured), report(measured)["layers"]

    def click(title):
        page.click(f"#layers th button:text-is('{title}')")
        return names(page)

    def order(key):
        return [layer["name"] for layer in sorted(layers, key=key)]

    assert click("Layer") == ["h.1.fc", "h.2.fc", "h.9.fc", "h.10.fc", "h.11.fc", "head"]
    assert click("Agreement drop") == order(lambda layer: layer["sensitivity"]["rank"])
    # As text, 110 would come before 30.
    assert click("Parameters") == order(lambda layer: -layer["parameters"])
    assert click("Parameters") == order(lambda layer: layer["parameters"])
    assert page.locator("#layers th[aria-sort]").count() == 1
    assert click("Bits") == order(lambda layer: -layer["size"]["bits_per_weight"])
    assert click("Bits") == order(lambda layer: layer["size"]["bits_per_weight"])
    assert click("Bits") == [layer["name"] for layer in layers]
    assert page.inner_text("#layers tfoot tr:last-child td:first-child") == "Total"
    page.fill("#layers input", "H.1")
    assert names(page) == ["h.10.fc", "h.1.fc", "h.11.fc"]


def test_charts_are_drawn_to_scale(show, measured):
    page, result = show(measured), report(measured)
    scores = sorted((layer["sensitivity"]["score"] for layer in result["layers"]), reverse=True)
    widths = [box["width"] for box in boxes(page, "#sensitivity .fill")]
    assert widths == pytest.approx([widths[0] * score / scores[0] for score in scores], abs=1.1)
    assert page.locator("#sensitivity .interval").count() == len(scores)

    heat = page.eval_on_selector_all(
        "#heatmap .scored", "nodes => nodes.map(node => +node.style.getPropertyValue('--heat'))"
    )
    cells = [layer["scheme_scores"][word] for layer in result["layers"] for word in SCHEMES]
    assert [tint for _, tint in sorted(zip(cells, heat, strict=True))] == sorted(heat)
    assert min(heat) < 0.3 < max(heat) == 1

    block_bytes = sum(layer["size"]["bytes"] for layer in result["layers"][:5])
    share = round(100 * block_bytes / result["total"]["size"]["bytes"])
    assert page.locator("#costs .bar").first.locator("> *").all_text_contents() == [
        "h.*.fc \xd75",
        "",
        f"{block_bytes} B \xb7 {share}%",
    ]

    assert page.locator("#histograms figure").count() == 8
    page.click("#histograms .more")
    assert page.locator("#histograms figure").count() == 12
    assert page.locator("#histograms figure.input").count() == 6


def test_a_histogram_marks_its_clipping_range(show):
    net = Network(widths=(37, 21))
    page = show(net.ir(), "--qopt-analyze-size=weights=ternary")
    (weight,), (bars,) = net.weights, boxes(page, "#histograms path")
    ends = [(line["left"] + line["right"]) / 2 for line in boxes(page, "#histograms line")]
    values = [
        weight.min() + (weight.max() - weight.min()) * (x - bars["left"]) / bars["width"]
        for x in ends
    ]
    assert values == pytest.approx([-abs(weight).mean(), abs(weight).mean()], abs=0.02)


def test_names_stay_text(show, tmp_path):
    net, model = named_network(HOSTILE_NAMES)
    model = opt(model, *analyses(net, tmp_path))
    page = show(model)
    for button in page.locator(".more").all():
        button.click()
    while page.locator("#verdict button").count():
        page.locator("#verdict button").first.click()
    spelled = list(map(spell, HOSTILE_NAMES))
    assert names(page) == names(page, "heatmap") == spelled
    for section in ("sensitivity", "costs", "histograms"):
        assert set(page.locator(f"#{section} .name").all_text_contents()) >= set(spelled)
    listed = [name for each in report(model)["verdict"]["statements"] for name in each["layers"]]
    assert page.locator("#verdict .name").all_text_contents() == [
        spelled[HOSTILE_NAMES.index(name)] for name in listed
    ]
    assert page.title() == "Quantization report"
    assert page.locator("script").count() == 2
    assert page.locator("img, b, .name *").count() == 0


def test_any_subset_of_the_analyses(show, tmp_path):
    net = Network()
    for chosen in itertools.product([False, True], repeat=3):
        page = show(net.ir(), *itertools.compress(analyses(net, tmp_path, "weights"), chosen))
        size, speed, sensitivity = chosen
        assert sections(page) == [
            *["verdict", "layers"],
            *["sensitivity", "heatmap"] * sensitivity,
            *["costs"] * (size or speed),
            *["histograms", "method"],
        ]
        assert names(page) == ["fc0", "fc1"]
        headline = "Quality not measured" if any(chosen) else "No analysis has results"
        assert page.inner_text("#verdict h2").startswith(headline)


def test_supplied_and_estimated_figures_say_so(show, tmp_path):
    net = Network()
    page = show(net.ir(), f"--qopt-analyze-sensitivity={net.save(tmp_path)} extra-metrics=bleu=2:1")
    *ours, theirs = page.locator("#metrics tbody .basis").all_text_contents()
    assert (set(ours), theirs) == ({"measured"}, "supplied")

    page = show(net.ir(), "--qopt-quantize=exclude=fc0", "--qopt-analyze-sensitivity")
    assert page.inner_text("#layers th:has(:text-is('Noise')) .basis") == "estimated"


def test_no_layers(show):
    every = [f"--qopt-analyze-{name}" for name in ("size", "speed", "sensitivity")]
    page = show("", *every)
    assert sections(page) == ["verdict", "method"]
    assert page.inner_text("#verdict h2") == "The module has no layers"
    assert names(show(BARE_OP, *every), "ops") == ["main/0"]
    page = show("", "--qopt-analyze-size=parameters=7G weights=f16")
    assert page.inner_text(".tile strong") == "14.0 GB"


def show_plan(show, **changes):
    page = show(with_outcome(Network().ir(), made_up_outcome(**changes), "--qopt-quantize"))
    # The plots take their width in the first frame.
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page


def centre(locator):
    box = locator.evaluate("node => node.getBoundingClientRect().toJSON()")
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_plan_leads_the_page(show):
    page = show_plan(show)
    assert sections(page)[:4] == ["verdict", "plan", "choices", "layers"]
    assert page.inner_text("#verdict h2").startswith("The plan is within budget")
    assert page.inner_text(".tile strong") == "90.75%"
    assert page.locator("#plan tbody tr").first.locator("td").all_text_contents() == [
        *["The plan", "550 kB", "7.27\xd7", "10.0 ms", "11.2 ms"],
        *["0.0180", "0.0240", "0.0220 to 0.0260"],
    ]
    assert page.locator("#choices tbody tr").first.locator("td").all_text_contents() == [
        *["fc0", "i8-symmetric-channel", "dynamic i8-symmetric-row", "awq+gptq"],
        *["861 B", "0.00200", "fewer bits would cost too much"],
    ]


@pytest.mark.parametrize(
    ("index", "cost", "ticks", "limit", "measured"),
    [
        (0, "bytes", {"500 kB": 5e5, "2.00 MB": 2e6}, 560_000, 550_000),
        (1, "predicted_seconds", {"10.0 ms": 0.01, "20.0 ms": 0.02}, 0.012, 0.0112),
    ],
)
def test_frontiers_agree_with_their_axes(show, index, cost, ticks, limit, measured):
    plot, outcome = show_plan(show).locator(".frontier").nth(index), made_up_outcome()

    def scale(ticks, side):
        (a, at_a), (b, at_b) = (
            (value, centre(plot.locator(f"text:text-is('{text}')"))[side])
            for text, value in ticks.items()
        )
        return lambda value: at_a + (at_b - at_a) * math.log(value / a) / math.log(b / a)

    x, y = scale(ticks, 0), scale({"0.001": 1e-3, "0.1": 0.1}, 1)
    for each in [outcome["chosen"] | {"name": "The plan"}, *outcome["uniform"]]:
        dot = plot.locator(f"[aria-label^='{each['name']}: '] .dot")
        # The axis ends three decades below the plan.
        expected = x(each[cost]), y(max(each["predicted_error"], 1e-5))
        assert centre(dot) == pytest.approx(expected, abs=1.5)
    assert centre(plot.locator("text:text-is('\u2264 1e-5')"))[1] == pytest.approx(y(1e-5), abs=1.5)
    assert centre(plot.locator(".ring")) == pytest.approx((x(measured), y(0.024)), abs=1.5)
    assert centre(plot.locator(".limit line"))[0] == pytest.approx(x(limit), abs=1.5)
    first, *_, last = outcome[("bytes_frontier", "latency_frontier")[index]]
    middle = (x(first[cost]) + x(last[cost])) / 2, (y(first["predicted_error"]) + y(1e-5)) / 2
    assert centre(plot.locator(".curve")) == pytest.approx(middle, abs=1.5)


@pytest.mark.parametrize("width", [380, 1280])
def test_labels_of_crowded_points_do_not_overlap(show, tab, width):
    tab.set_viewport_size({"width": width, "height": 800})
    page = show_plan(show)
    labels, scroll = (
        boxes(page, ".frontier text"),
        page.evaluate("document.documentElement.scrollWidth"),
    )
    tab.set_viewport_size({"width": 1280, "height": 800})
    assert scroll <= width
    assert len(labels) > 2 * 17
    assert min(label["height"] for label in labels) >= 12
    for a, b in itertools.combinations(labels, 2):
        across = min(a["right"], b["right"]) - max(a["left"], b["left"])
        down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
        assert min(across, down) <= 0


def test_the_keyboard_walks_along_a_frontier(show):
    page = show_plan(show)

    def press(key):
        page.keyboard.press(key)
        name = page.inner_text(".readout").partition(": ")[0]
        assert page.inner_text("#plan tr.active td").endswith(name)
        assert page.locator(".point.active").count() == 2
        return name

    page.locator("nav a").last.focus()
    assert press("Tab") == "The plan"
    assert press("ArrowRight") == "u5-affine-block128-f16"
    assert press("End") == press("ArrowRight") == "Float"
    assert press("Tab") == "The plan"
    assert press("Home") == "i8-symmetric-channel:static"
    assert press("Shift+Tab") == "Float"


def test_a_plans_words_stay_text(show):
    page = show_plan(
        show,
        layers=[choice(name, reason=name) for name in HOSTILE_NAMES],
        uniform=[point(1000 + i, 0.01, 0.1, name) for i, name in enumerate(HOSTILE_NAMES)],
        budgets=[budget("max-bytes", HOSTILE_NAMES[2], 1e6, 5e5)],
        notes=HOSTILE_NAMES,
    )
    spelled = list(map(spell, HOSTILE_NAMES))
    assert names(page, "choices") == page.locator("td.reason").all_text_contents() == spelled
    assert names(page, "plan")[2:] == [f"{i + 1}. {name}" for i, name in enumerate(spelled)]
    page.locator("#plan tbody tr").nth(2).hover()
    assert page.text_content(".readout").startswith(spelled[0])
    assert page.title() == "Quantization report"
    assert page.locator("script").count() == 2
    assert page.locator("img, b, .name *, .readout *").count() == 0


@pytest.mark.parametrize("error", [0.0, 5e-324, 1.7e308])
def test_a_plan_with_nothing_to_plot(show, error):
    lists = ("budgets", "uniform", "layers", "bytes_frontier", "latency_frontier")
    only = point(0, 0.0, error)
    page = show_plan(show, original=only, chosen=only, metric=None, **{key: [] for key in lists})
    assert page.inner_text("#verdict h2") == "Planned for accuracy"
    assert page.locator(".point").count() == 4
    assert "choices" not in sections(page)
