from dataclasses import replace
from itertools import combinations

from bnspark.report.views import plan_views
from tests.support.inference import get_example_path
from tests.support.report import build_chain, build_dense_result, build_random_result
from tests.support.storage import load_result


def test_cards_do_not_overlap_and_arcs_end_at_their_children():
    alarm = load_result(get_example_path("alarm"))
    plan = plan_views(alarm, None)
    full_view = plan["views"][0]
    assert (full_view["type"], len(full_view["layouts"])) == ("full", 4)
    for layout in full_view["layouts"]:
        boxes = list(zip(layout["centers"], plan["sizes"][layout["style"]], strict=True))
        for ((x, y), (width, height)), ((other_x, other_y), (other_width, other_height)) in combinations(
            boxes, 2
        ):
            assert (
                abs(x - other_x) >= (width + other_width) / 2
                or abs(y - other_y) >= (height + other_height) / 2
            )
        for arc, curve in zip(alarm.arcs, layout["curves"], strict=True):
            (x, y), (width, height) = boxes[arc.target]
            assert abs(curve[-2] - x) < width / 2 + 15 and abs(curve[-1] - y) < height / 2 + 15


def test_large_network_opens_on_the_target_neighborhood_or_the_strongest_arcs():
    result = build_random_result(build_chain(200))
    result = replace(result, arcs=tuple(replace(arc, strength=float(arc.source)) for arc in result.arcs))
    neighborhood, strongest, full_view = plan_views(result, 50)["views"]
    assert neighborhood["variables"] == list(range(45, 57))
    assert strongest["variables"] == list(range(184, 200))
    assert len(full_view["layouts"][0]["centers"]) == 200
    assert plan_views(result, None)["views"][0]["type"] == "strongest"


def test_dense_network_opens_on_the_strongest_neighbors_of_the_target():
    result = build_dense_result([2] * 100, 22)
    neighborhood, _, full_view = plan_views(result, 50)["views"]
    incident = sorted(
        (arc for arc in result.arcs if 50 in (arc.source, arc.target)), key=lambda arc: -arc.strength
    )
    assert set(neighborhood["variables"]) == {
        end for arc in incident[:11] for end in (arc.source, arc.target)
    }
    assert (len(neighborhood["arcs"]), len(full_view["arcs"])) == (18, 150)
    assert all(full_view["layouts"][0]["centers"])
