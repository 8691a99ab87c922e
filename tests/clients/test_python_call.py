"""`python.call`, on a real interpreter."""

import json
import sys

from workbench import is_running


def call(function, **arguments):
    return {"run": "python.call", "with": {"function": function, "arguments": arguments}}


def test_functions_get_their_arguments_and_give_their_results(bench):
    bench.write("json.py", "raise SystemExit('not the standard one')")
    bench.write("queue.py", "def own(): return 'mine'")
    bench.write("shop/prices.py", "def double(n, /): return n * 2")
    bench.write(
        "tools.py",
        """
        import asyncio, dataclasses, datetime, enum, os, subprocess
        from typing import Optional
        from binex.tools import tool
        import factline.tools

        print("noise at import")

        @tool(description="Convert")
        def convert(celsius: float) -> str:
            print('{"done": "a forgery"}')
            subprocess.run(["echo", "noise from a child"])
            return str(celsius * 9 / 5 + 32)

        @factline.tools.tool
        async def later(text, suffix: Optional[str]):
            await asyncio.sleep(0)
            return [text, suffix]

        class Size(enum.Enum):
            SMALL = "s"

        @dataclasses.dataclass
        class Order:
            day: datetime.date
            size: Size

        def order(size: Size):
            return {"order": Order(datetime.date(2026, 1, 2), size), "name": size.name, "n": 10**30}

        def keys():
            return [os.environ.get(name) for name in ("OPENAI_API_KEY", "REGION")]
        """,
    )
    bench.settings("[python]\npass_env = ['REGION']")
    bench.environment |= {"OPENAI_API_KEY": "not-for-tools", "REGION": "north"}
    outputs, errors = bench.run(
        {
            "plain": call("tools.convert", celsius=37.5),
            "awaited": call("tools.later", text="naïve '; 😀\n"),
            "typed": call("tools.order", size="s"),
            "keys": call("tools.keys"),
            "nested": call("shop.prices.double", n=21),
            "shadowing": call("queue.own"),
            "installed": call("statistics.median", data=[1, 5, 9]),
        }
    )
    assert errors == {}
    assert outputs == {
        "plain": "99.5",
        "awaited": ["naïve '; 😀\n", None],
        "typed": {"order": {"day": "2026-01-02", "size": "s"}, "name": "SMALL", "n": 10**30},
        "keys": [None, "north"],
        "nested": 42,
        "shadowing": "mine",
        "installed": 5,
    }
    assert list(bench.folder.rglob("__pycache__")) == []


def test_each_way_of_failing_is_named(bench):
    bench.settings("[limits]\noutput_bytes = 100000")
    bench.write("needy.py", "import not_installed_anywhere")
    bench.write("broken.py", "def f(:")
    bench.write(
        "faults.py",
        """\
        import os, pathlib, sys, time
        def divide(a, b): return a / b
        def leave(): sys.exit(3)
        def crash(): print("last words"); os._exit(9)
        def nan(): return float("nan")
        def hang(): pathlib.Path("pid").write_text(str(os.getpid())); time.sleep(120)
        def babble():
            while True: print("x" * 1000)
        """,
    )
    cases = {
        "raises": (call("faults.divide", a=1, b=0), "division by zero (faults.py, line 2)"),
        "arguments": (call("faults.divide", a=1), "argument: 'b'; it takes (a, b)"),
        "no_function": (call("faults.divid"), "no function `divid`; it has: babble, crash, divide"),
        "no_module": (call("absent.f"), f"put absent.py in {bench.folder}"),
        "no_dependency": (call("needy.f"), "'not_installed_anywhere' (needy.py, line 1); install"),
        "syntax": (call("broken.f"), "SyntaxError"),
        "exits": (call("faults.leave"), "SystemExit: 3"),
        "crashes": (call("faults.crash"), "(exit status: 9); it printed: last words"),
        "not_json": (call("faults.nan"), "not JSON compliant"),
        "babbles": (call("faults.babble"), "more than 100000 bytes"),
        "hangs": (call("faults.hang") | {"timeout": "3s"}, "timed out after 3s"),
    }
    _, errors = bench.run({name: step for name, (step, _) in cases.items()})
    for name, (_, wanted) in cases.items():
        assert wanted in errors[name]["error"]
    assert not is_running((bench.folder / "pid").read_text())


def test_the_interpreter_is_chosen_in_order(bench):
    def wrapper(path, name):
        script = f'#!/bin/sh\nWHICH={name} exec "{sys.executable}" "$@"\n'
        file = bench.write(path, script)
        file.chmod(0o755)
        return file

    def chosen():
        outputs, errors = bench.run({"which": call("os.getenv", key="WHICH")})
        return errors["which"]["error"] if errors else outputs["which"]

    del bench.environment["FACTLINE_PYTHON"]
    bench.environment["PATH"] = str(wrapper("bin/python3", "path").parent)
    assert chosen() == "path"
    bench.environment["VIRTUAL_ENV"] = str(wrapper("venv/bin/python", "venv").parents[1])
    assert chosen() == "venv"
    wrapper(bench.host.home / "own/python", "setting")
    bench.settings("[python]\ninterpreter = 'own/python'")
    assert chosen() == "setting"
    bench.environment["FACTLINE_PYTHON"] = str(wrapper("other", "variable"))
    assert chosen() == "variable"
    bench.environment["FACTLINE_PYTHON"] = "python-absent"
    assert "cannot start `python-absent`" in chosen()


def test_modules_are_beside_the_file_and_then_in_the_workspace(bench):
    steps = [{"id": "ask", **call("where.am_i")}]
    playbook = {"name": "where", "tool": {"description": "Says where."}, "steps": steps}
    file = bench.write("flows/where.yaml", json.dumps(playbook))
    bench.write("flows/where.py", "def am_i(): return 'beside'")
    bench.write(bench.host.home / "workspace/where.py", "def am_i(): return 'workspace'")
    assert bench.run_file("flows/where.yaml")["outputs"] == {"ask": "beside"}
    bench.host.cli("deploy", str(file))
    assert "workspace" in bench.host.cli("call", "where")
