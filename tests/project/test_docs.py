"""The README's and the manual's examples, the tiny GPT, and the package's own documentation."""

import ast
import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import types
from itertools import islice
from pathlib import Path

import pytest
import tokmill
import tokmill.load

from tests.support import examples
from tests.support.examples import blocks, shell
from tests.support.needs import posix_only
from tests.support.processes import ROOT

torch = pytest.importorskip("torch")

PAGES = examples.pages_in(ROOT)
OPERATORS = [f"__{name}__" for name in ("init", "len", "contains", "or", "and", "xor", "invert")]


@pytest.fixture
def clone(in_empty_folder):
    shutil.copytree(ROOT / "docs", in_empty_folder / "docs", ignore=shutil.ignore_patterns("__py*"))
    shutil.copy(ROOT / "README.md", in_empty_folder)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "pycon")], ids=lambda p: p.name)
def test_python_examples(page, clone):
    examples.run_doctest(blocks(page, "pycon"), page.name, {})


@posix_only
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "console")], ids=lambda p: p.name)
def test_shell_examples(page, clone):
    for line, shown in examples.commands(page):
        printed = shell(line)
        assert shown.strip() != "...", f"{line} should show some of its output"
        assert examples.is_as_shown(printed, shown), printed


@posix_only
def test_the_readmes_first_command(clone):
    first, second = blocks(ROOT / "README.md", "sh").splitlines()
    assert "shape (B, T) = (4, 12)" in shell(first.removeprefix("pip install . && "))
    assert second == 'pip install ".[test]" && pytest -n auto'


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([^)#:]+)#?([^)]*)\)", page.read_text("utf-8")):
        assert (page.parent / path).exists()
        text = (page.parent / path).read_text("utf-8") if anchor else ""
        headings = [re.sub(r"[^\w -]", "", each) for each in re.findall(r"(?m)^#+ (.*)", text)]
        assert not anchor or anchor in [each.lower().replace(" ", "-") for each in headings]


def test_the_api_reference_lists_every_public_name():
    listed = re.findall(r"(?m)^::: tokmill\.(\w+)$", (ROOT / "docs" / "api.md").read_text("utf-8"))
    assert sorted(listed) == sorted([*tokmill.__all__, "InputEmbedding"])


def test_the_stub_matches_the_extension():
    def native(owner):
        if hasattr(owner, "__members__"):
            return dict.fromkeys(owner.__members__)
        found = {
            name: getattr(owner, name)
            for name in vars(owner)
            if name[0] != "_" or name in OPERATORS
        }
        return {
            name: native(value) if isinstance(value, type) else arguments_of(value)
            for name, value in found.items()
            if not isinstance(value, types.WrapperDescriptorType)
        }

    def arguments_of(value):
        signature = value.__doc__.partition("\n")[0]
        is_constant = isinstance(value, (int, str))
        return None if is_constant else re.findall(r"\b(?!self)(\w+): ", signature)

    def stubbed(body):
        found = {}
        for node in body:
            if isinstance(node, ast.ClassDef):
                found[node.name] = stubbed(node.body)
            elif isinstance(node, ast.FunctionDef):
                found[node.name] = [each.arg for each in node.args.args if each.arg != "self"]
            elif isinstance(node, ast.AnnAssign) and node.target.id.isupper():
                found[node.target.id] = None
        return found

    stub = Path(tokmill.__file__).with_name("_native.pyi").read_text()
    assert stubbed(ast.parse(stub).body) == native(tokmill._native)


@pytest.mark.heavy
def test_the_tiny_gpt_learns_resumes_and_stops(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs" / "examples")
    import tiny_gpt

    store = tiny_gpt.make_store(PAGES, tmp_path)

    def start(seed):
        torch.manual_seed(seed)
        model = tiny_gpt.TinyGPT(store.encoding.n_vocab)
        return (
            model,
            torch.optim.AdamW(model.parameters(), 3e-3),
            tokmill.WindowLoader(store, 8, 32),
        )

    run, checkpoint = start(0), io.BytesIO()
    early = list(islice(tiny_gpt.train(*run), 40))
    torch.save([part.state_dict() for part in run], checkpoint)
    late = list(islice(tiny_gpt.train(*run), 20))
    assert max(late) < early[0] - 0.4

    resumed = start(1)
    for part, state in zip(resumed, torch.load(io.BytesIO(checkpoint.getvalue())), strict=True):
        part.load_state_dict(state)
    assert list(islice(tiny_gpt.train(*resumed), 20)) == late

    assert "".join(tiny_gpt.generate(run[0], store.encoding))
    run[0].head[1].bias.data[store.encoding.eot_token] = 1e4
    assert "".join(tiny_gpt.generate(run[0], store.encoding)) == ""


@pytest.mark.heavy
def test_the_fine_tuning_example_has_a_falling_loss(clone, huggingface_hub_allowed):
    found = examples.run_python_blocks(ROOT / "docs" / "fine-tuning.md")
    losses = [entry["loss"] for entry in found["trainer"].state.log_history if "loss" in entry]
    assert losses[0] > losses[1] > losses[2]
    assert losses[2] < losses[0] - 1


@pytest.mark.heavy
def test_the_example_of_preferences_has_a_rising_margin(clone):
    margins = examples.run_python_blocks(ROOT / "docs" / "preferences.md")["margins"]
    assert margins[0] == 0 < margins[1] < margins[2] < margins[3]


@pytest.mark.heavy
def test_the_example_of_rollouts_calls_its_tool_twice(clone):
    found = examples.run_python_blocks(ROOT / "docs" / "rollouts.md")
    ids, mask = tokmill.encode_chat(found["tiny"], found["lesson"], False, found["with_calls"])
    assert (found["rollout"].ids, found["rollout"].mask) == (ids[:-1], mask[:-1])


@pytest.mark.heavy
def test_the_extended_model_does_better_than_with_blank_rows(clone, huggingface_hub_allowed):
    found = examples.run_python_blocks(ROOT / "docs" / "extending.md")
    text = (ROOT / "docs" / "models.md").read_text("utf-8")[:1500]
    ids = found["transformers"].AutoTokenizer.from_pretrained("extended-model")(text)["input_ids"]
    assert ids == found["extended"].encode(text, allowed_special="all")
    model, batch, old_size = found["model"], torch.tensor([ids]), found["base"].n_vocab
    assert max(ids) >= old_size
    with torch.no_grad():
        started = model(batch, labels=batch).loss
        rows = model.get_input_embeddings().weight
        rows[old_size:] = rows[:old_size].mean(dim=0)
        assert started < model(batch, labels=batch).loss


@pytest.mark.heavy
def test_the_example_of_datasets_map():
    found = examples.run_python_blocks(ROOT / "docs" / "encoding.md")
    assert found["encoded"].to_dict()["input_ids"] == [[15496, 995], [17250]]


RANK_SCRIPT = """
import json, torch.distributed as distributed, tokmill
distributed.init_process_group("gloo")
loader = tokmill.WindowLoader(range(401), 5, 10, order="shuffled")
seen = [start for _ in range(4) for start in next(iter(loader))[0][:, 0].tolist()]
both = [None, None]
distributed.all_gather_object(both, seen)
if distributed.get_rank() == 0:
    print(json.dumps(both))
distributed.destroy_process_group()
"""


@posix_only
@pytest.mark.heavy
def test_two_torchrun_processes_see_disjoint_windows(tmp_path):
    (tmp_path / "rank.py").write_text(RANK_SCRIPT)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = [
            "--master-addr=127.0.0.1",
            "--local-addr=127.0.0.1",
            f"--master-port={free.getsockname()[1]}",
        ]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *address]
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    output = subprocess.check_output(
        [*torchrun, tmp_path / "rank.py"], env=os.environ | loopback, timeout=300
    )
    first, second = json.loads(output.splitlines()[-1])
    assert sorted(first + second) == list(range(0, 400, 10))
    assert len(first) == len(second)
