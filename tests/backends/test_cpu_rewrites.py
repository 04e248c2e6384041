"""The CPU back end runs a rewritten graph. It must give what the written file gives in plain ONNX Runtime."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeyolo import demo
from edgeyolo.backends.contract import Request
from edgeyolo.backends.cpu import cache, cutting, provider, stages
from edgeyolo.backends.cpu.floats import leaner
from edgeyolo.backends.cpu.program import prepare, write_program
from edgeyolo.backends.cpu.quantised import Quantised
from edgeyolo.backends.cpu.workspace import Workspace
from edgeyolo.calibration.plan import Planner
from edgeyolo.calibration.statistics import collect
from edgeyolo.core import ort
from edgeyolo.core.images import list_images, read_image
from edgeyolo.core.spec import IMAGE, ModelSpec, Quantisation
from edgeyolo.demo import scenes
from edgeyolo.export.layouts import LAYOUTS
from edgeyolo.export.precisions import to_int8
from edgeyolo.graph.graph import Graph, Node
from edgeyolo.graph.head import Branch, Head, Level, Shared, split_fused
from edgeyolo.graph.network import Network
from edgeyolo.readers.loading import load_network
from edgeyolo.readers.stored import to_model
from edgeyolo.runtime.letterbox import letterbox
from edgeyolo.tasks.segment import MASK_WEIGHTS, PROTOTYPES


def quantised(network, images, share_in_float=0.0, seed=0):
    planner = Planner(network, collect(network, images, len(images), 0), LAYOUTS["cpu"])
    rng = np.random.default_rng(seed)
    plan = planner.plan([name for name in planner.layers if rng.random() < share_in_float])
    return to_int8(network, plan, Quantisation("cpu"))


@pytest.fixture(scope="module", params=[False, True], ids=["integer SiLU", "float SiLU"], autouse=True)
def silu_form(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(provider, "has_fast_float_silu", lambda: request.param)
        patch.setattr(cutting, "_FEWEST_VALUES", 2)  # These networks are small.
        patch.setattr(stages, "_WORTH_THREADS_S", 0)
        yield


def with_exact_sigmoids(network):
    """The graph with no Q/DQ between a sigmoid and its product."""
    producers, graph = network.graph.producers(), network.graph.blank()
    for node in network.graph.nodes:
        quantiser = producers.get(node.inputs[0]) if node.op == "DequantizeLinear" else None
        gate = quantiser and producers[quantiser.inputs[0]].op == "Sigmoid"
        graph.nodes.append(Node("Identity", quantiser.inputs[:1], node.outputs) if gate else node)
    return replace(network, graph=graph)


def assert_same_candidates(network, image, shape, tolerance=1e-4):
    canvas = letterbox(image, network.spec, shape)
    reference = with_exact_sigmoids(network) if provider.has_fast_float_silu() else network
    session = ort.open_session(to_model(reference, shape).SerializeToString())
    static = {
        o.name: value[0]
        for o, value in zip(session.get_outputs(), session.run(None, {IMAGE: canvas[None]}), strict=True)
    }
    (lane,) = provider.open_model(network, Request(check=None)).lanes(1)
    best = np.argsort(-static["confidence"])[:30]
    for floor in (0.0, float(static["confidence"][best[-1]])):
        lane.canvas(shape)[:] = canvas
        found = lane.infer(floor)
        confidence, wanted = (
            found.scores.max(1),
            np.sort(static["confidence"][static["confidence"] > floor + tolerance]),
        )
        np.testing.assert_allclose(np.sort(confidence)[len(confidence) - len(wanted) :], wanted, atol=tolerance)
        for cell in best[static["confidence"][best] > floor + tolerance]:  # Cells come in any order.
            same = np.abs(found.scores[:, static["class_id"][cell]] - static["confidence"][cell]) <= tolerance
            errors = [
                np.abs(rows[same] - static[name][cell]).reshape(same.sum(), -1) for name, rows in found.rows.items()
            ]
            assert np.hstack(errors).max(1).min() < 300 * tolerance
        for name, values in found.shared.items():
            np.testing.assert_allclose(values, static[name], atol=30 * tolerance)


ACTIVATIONS = "silu", "silu", "LeakyRelu", "Relu", "HardSwish"


def random_network(seed, activations=ACTIVATIONS):
    """Narrow, odd and grouped layers of each activation, ending in a head with or without anchors."""
    rng, graph = np.random.default_rng(seed), Graph()

    def conv(source, before, after, kernel=1, stride=1, groups=1, activate=True):
        weight = rng.normal(0, (before // groups * kernel**2) ** -0.5, (after, before // groups, kernel, kernel))
        parameters = weight.astype(np.float32), rng.normal(0, 0.3, after).astype(np.float32)
        out = graph.add("Conv", source, *parameters, strides=[stride] * 2, pads=[(kernel - 1) // 2] * 4, group=groups)
        kind = rng.choice(activations) if activate else None
        return (
            graph.add("Mul", out, graph.add("Sigmoid", out))
            if kind == "silu"
            else graph.add(kind, out)
            if kind
            else out
        )

    a, b = (int(width) for width in rng.choice([6, 8, 16, 20], 2))
    stem = conv("x", 3, a, int(rng.choice([3, 6])), 2)
    first, second = graph.add_many("Split", conv(stem, a, 2 * b, 3, 2), [b, b], outs=2, axis=1)
    block = graph.add("Add", second, conv(conv(second, b, 8, 3), 8, b, 3))
    fine = conv(graph.add("Concat", first, second, block, axis=1), 3 * b, 16)
    coarse = graph.add("MaxPool", conv(fine, 16, 16, 3, 2, 16), kernel_shape=[3, 3], pads=[1] * 4)
    coarse = conv(coarse, 16, 16) if seed % 3 else coarse
    nearest = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    fine = conv(graph.add("Concat", graph.add("Resize", coarse, "", [1.0, 1, 2, 2], **nearest), fine, axis=1), 32, 16)
    levels = []
    for source, stride in ((fine, 4), (coarse, 8)):
        if seed % 2:
            parts = split_fused(graph, conv(source, 16, 16, activate=False), 2)
            levels.append(Level(*parts, stride, ((8, 9), (20, 15))))
        else:
            box = conv(conv(conv(source, 16, 16, 3), 16, 16, 3), 16, 16, activate=False)
            levels.append(Level(box, conv(conv(source, 16, 16, 3), 16, 3, activate=False), None, stride))
    head = Head(tuple(levels), "sigmoid", "sigmoid-square") if seed % 2 else Head(tuple(levels), bins=4)
    return Network.from_float_input(graph, "x", head, ModelSpec(3, None, (48, 48), stride=8))


@settings(max_examples=16)
@given(st.integers(0, 1000), st.sampled_from([(8, 8), (24, 56), (48, 16)]), st.sampled_from([0, 0, 0.3]))
def test_random_networks(seed, shape, share_in_float):
    network = random_network(seed)
    images = list(np.random.default_rng(seed).integers(0, 256, (3, 48, 48, 3), np.uint8))
    assert_same_candidates(network, images[0], shape)
    # Float layers may sum in another order, and so land a value on the next step of the grid that follows.
    assert_same_candidates(quantised(network, images, share_in_float, seed), images[0], shape, 3e-3)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_prototypes_stay_integers_through_depth_to_space(mode):
    network, rng = random_network(10, ["silu"]), np.random.default_rng(0)
    graph, levels = network.graph.copy(), network.head.levels

    def conv(source, before, after):
        weight = rng.normal(0, before**-0.5, (after, before, 1, 1)).astype(np.float32)
        return graph.add("Conv", source, weight, np.zeros(after, np.float32))

    features = [graph.producers()[level.cls].inputs[0] for level in levels]
    larger = graph.add("DepthToSpace", conv(features[0], 16, 32), blocksize=2, mode=mode)
    head = replace(
        network.head,
        levels=tuple(
            replace(old, extra={MASK_WEIGHTS: conv(x, 16, 4)}) for old, x in zip(levels, features, strict=True)
        ),
        extra={MASK_WEIGHTS: Branch(4)},
        shared={PROTOTYPES: Shared(conv(conv(larger, 8, 8), 8, 4), 4, 2)},
    )
    images = list(rng.integers(0, 256, (3, 48, 48, 3), np.uint8))
    int8 = quantised(Network(graph, head, replace(network.spec, task="segment")), images)
    assert "DepthToSpace" in {node.op for node in Quantised.parse(int8.graph).integer}
    assert_same_candidates(int8, images[0], (24, 56), 3e-3)


def test_a_float_body_has_no_split_and_upsamples_after_its_convolution():
    graph = leaner(network := random_network(10, ["silu"]))
    (resize,) = (node for node in graph.nodes if node.op == "Resize")
    assert [node.op for node in graph.consumers()[resize.output]] == ["Add"]
    assert "Split" not in {node.op for node in graph.nodes}
    assert_same_candidates(network, np.random.default_rng(0).integers(0, 256, (48, 48, 3), np.uint8), (24, 56))


def staged(seed, activations=ACTIVATIONS):
    """A random INT8 network's spec and program, and inputs of several shapes with the whole program's results."""
    rng = np.random.default_rng(seed)
    network = quantised(random_network(seed, activations), list(rng.integers(0, 256, (3, 48, 48, 3), np.uint8)))
    program = write_program(network, "floor", float_silu=provider.has_fast_float_silu())
    whole, cases = ort.open_session(program.whole), []
    for shape in [(8, 8), (24, 56), (48, 16)]:
        feeds = {IMAGE: rng.integers(0, 256, (1, *shape, 3), np.uint8), "floor": np.array(0.3, np.float32)}
        cases.append((feeds, dict(zip(program.outputs, whole.run(program.outputs, feeds), strict=True))))
    return network.spec, program, cases


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from([1, 2, 4]))
def test_stages_give_exactly_the_whole_programs_results_from_several_threads(seed, threads):
    _, program, cases = staged(seed)
    assert len(program.stages) > 1
    runner = stages.Runner(replace(program, looked_up=10**7), threads)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(runner.run, [feeds for feeds, _ in cases] * 5))
    np.testing.assert_equal(results, [expected for _, expected in cases] * 5)


def test_a_small_model_on_two_threads_runs_whole_and_a_large_one_in_stages(monkeypatch):
    monkeypatch.setattr(cutting, "_FEWEST_VALUES", 64_000)
    network = load_network(demo.MODEL)
    images = [letterbox(scenes.still(seed).image, network.spec, network.spec.shape) for seed in range(2)]
    small = write_program(quantised(network, images), "floor", float_silu=False)
    feeds, lookups = {IMAGE: images[0][None], "floor": np.array(0.3, np.float32)}, []
    monkeypatch.setattr(stages.stringzilla, "translate", lambda values, *_, **__: lookups.append(values.nbytes))

    def looked_up(program, threads):
        lookups.clear()
        stages.Runner(program, threads).run(feeds)
        return sum(lookups)

    assert looked_up(small, 1) == small.looked_up == 96 * 96 * 16 + 2 * 48 * 48 * 32
    assert looked_up(small, 2) == 0
    assert looked_up(replace(small, looked_up=10**7), 2) > 0


@settings(max_examples=6)
@given(st.integers(0, 1000))
def test_stages_in_a_workspace_give_the_same_results_as_shapes_and_pictures_change(seed):
    *_, program, cases = staged(seed)
    runner, workspace = stages.Runner(program, 1), Workspace()
    for feeds, _ in [*cases[:1] * 4, *cases * 5]:
        feeds = {**feeds, IMAGE: np.roll(feeds[IMAGE], seed := seed + 1)}
        np.testing.assert_equal(runner.run(feeds, workspace), runner.run(feeds))
    assert workspace.bound(tuple(values.shape for values in feeds.values()))


def test_a_small_input_among_large_ones_runs_whole_unless_its_size_recurs(monkeypatch):
    _, program, ((large, _), *_) = staged(10, ["silu"])
    small, large = ({**large, IMAGE: np.tile(large[IMAGE], (1, times, times, 1))} for times in (1, 2))
    runner, workspace, lookups = stages.Runner(program, 1), Workspace(), []
    monkeypatch.setattr(stages.stringzilla, "translate", lambda *_, **__: lookups.append(1))

    def in_stages(feeds):
        lookups.clear()
        runner.run(feeds, workspace)
        return bool(lookups)

    assert list(map(in_stages, [small, large, small, small, large])) == [True, True, False, True, True]


def test_stages_give_way_to_the_whole_program_while_they_wait_for_the_gil(monkeypatch):
    _, program, ((feeds, expected), *_) = staged(10, ["silu"])
    now, tick, lookups, translate = [0.0], [0.0], [], stages.stringzilla.translate

    def look_up(*arguments, **options):
        lookups.append(translate(*arguments, **options))
        now[0] += tick[0]

    def lookups_in_a_run():
        lookups.clear()
        np.testing.assert_equal(runner.run(feeds), expected)
        return len(lookups)

    monkeypatch.setattr(stages.stringzilla, "translate", look_up)
    monkeypatch.setattr(stages, "perf_counter", lambda: now[0])
    monkeypatch.setattr(stages, "thread_time", lambda: 0.0)
    runner = stages.Runner(program, 1)
    every = lookups_in_a_run()
    tick[0] = stages.getswitchinterval()
    assert 0 < lookups_in_a_run() < every
    tick[0] = 0
    assert lookups_in_a_run() == 0
    now[0] += 60
    assert lookups_in_a_run() == every


def test_stages_are_cached_and_a_damaged_table_is_noticed(tmp_path):
    images = list(np.random.default_rng(0).integers(0, 256, (3, 48, 48, 3), np.uint8))
    prepared = prepare(quantised(random_network(10, ["silu"]), images), None, float_silu=False)
    cache.write(entry := tmp_path / "entry.bin", prepared)
    assert cache.read(entry) == prepared
    table = max(prepared.program.stages[0].tables)
    entry.write_bytes(entry.read_bytes().replace(table, table[::-1]))
    assert cache.read(entry) is None


def test_the_bundled_grid_model():
    network, images = load_network(demo.MODEL), [scenes.still(seed).image for seed in range(4)]
    for variant in (network, quantised(network, images)):
        assert_same_candidates(variant, images[0], network.spec.shape)


@pytest.mark.parametrize("name", ["yolov8n.onnx", "yolo26n.onnx", "yolov5n-fp16.onnx", "yolo-fastest-1.1.cfg"])
def test_real_models(shared, name):
    network = load_network(shared / "models" / name)
    images = [read_image(path) for path in list_images(shared / "coco-calib")[:2]]
    for variant in (network, quantised(network, images)):
        assert_same_candidates(variant, images[0], (224, 320))
