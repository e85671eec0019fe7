"""What the two commands share: clean output, short errors, and the flags of a training run."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import sys
import warnings
from typing import Any, Callable, Mapping, NamedTuple

from tfharness.errors import ConfigError, HarnessError, HarnessWarning, NonFiniteError, WorkerError
from tfharness.system.quiet import STDERR, STDOUT, redirected, silenced

FAILED, BAD_INPUT, _SIGNALLED = 1, 2, 128


class Result(NamedTuple):
    """What a command has to say: `data` with --json, and `text` without."""

    data: Mapping[str, Any]
    text: str
    status: int = 0


class Parser(argparse.ArgumentParser):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **{"allow_abbrev": False, **options})

    def error(self, message: str) -> Any:
        self.exit(BAD_INPUT, f"error: {message}. See `{self.prog} --help`.\n")


def add_command(commands: Any, name: str, handler: Any) -> argparse.ArgumentParser:
    """The first line of the handler's docstring is the command's help."""
    summary = (handler.__doc__ or "").partition("\n")[0]
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object and nothing else"
    )
    parser.set_defaults(handler=handler)
    return parser


def add_training_flags(parser: argparse.ArgumentParser, workers: str) -> None:
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="the run folder")
    add("--steps", type=count, metavar="N", help="stop when the run has this many steps in all")
    add("--minutes", type=float, metavar="M", help="stop after this long")
    add(
        "--workers",
        type=count,
        metavar="N",
        help=f"processes that step environments (default: {workers})",
    )
    add("--ray", metavar="ADDRESS", help="run the workers as actors on this Ray cluster")
    add("--seed", type=count, metavar="N", help="default: 0")
    add("--lstm", type=count, metavar="N", help="give the policy an LSTM of N units")
    add(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a setting of the algorithm",
    )
    add("--eval-every", type=count, metavar="N", help="steps between evaluations")
    add("--resume", action="store_true", help="go on with the run in DIR")
    add("--overwrite", action="store_true", help="replace the run in DIR")


def count(text: str) -> int:
    """A whole number that may be written as 800000, 800_000, 8e5 or 0.8M."""
    factor = {"k": 10**3, "m": 10**6}.get(text[-1:].lower(), 1)
    with contextlib.suppress(ValueError, OverflowError):
        number = (
            int(text)
            if text.isdigit()
            else round(float(text[:-1] if factor > 1 else text) * factor, 3)
        )
        if number >= 0 and number == int(number):
            return int(number)
    raise argparse.ArgumentTypeError(f"{text!r} isn't a whole number of 0 or more")


def settings_from(args: argparse.Namespace) -> dict[str, Any]:
    """The changes to a config that --set and --lstm ask for."""
    import pyjson5

    settings = {} if args.lstm is None else {"lstm_size": args.lstm}
    for assignment in args.set:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise ConfigError(f"--set takes NAME=VALUE, not {assignment!r}.")
        try:
            settings[name] = pyjson5.decode(text.lower().replace("none", "null"))
        except pyjson5.Json5Exception:
            settings[name] = text
    return settings


def training_result(summary: Mapping[str, Any]) -> Result:
    lines = [f"{summary['steps']:,} steps, at {summary['steps_per_second']:,.0f} a second."]
    for label, prefix in (("Latest", ""), ("Best", "best_")):
        score, path = summary[f"{prefix}score"], summary[f"{prefix}checkpoint"]
        lines += [f"{label}: {path}" + ("" if score is None else f", score {score:.4g}")] * bool(
            path
        )
    lines += ["Stopped by a signal. Go on with --resume."] * bool(summary["signal"])
    return Result(
        summary, "\n".join(lines), (summary["signal"] and _SIGNALLED + summary["signal"]) or 0
    )


def load_tensorflow() -> None:
    """Import TensorFlow without its start-up noise. Only a command may be so bold."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        with silenced(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            from tfharness.graph.compat import tf
            from tfharness.graph.scope import GraphScope

            tf.get_logger().setLevel("ERROR")
            with GraphScope() as scope:  # the first session reports on the hardware
                scope.initialize()
    except (ImportError, TypeError, AttributeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise HarnessError(f"TensorFlow doesn't load: {cause} Run `tfharness doctor`.") from None


def execute(parse: Callable[[], Any], parser: argparse.ArgumentParser) -> int:
    """Run the command that `parse` gives, and return the exit status."""
    # NumPy's matrices are small here, and its idle threads would spin on the workers' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        with contextlib.ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())
            _show_only_our_warnings()
            args = parse()
            if not hasattr(args, "handler"):
                parser.print_help()
                return BAD_INPUT
            if args.json:
                stack.enter_context(redirected(STDOUT, STDERR))
            result = args.handler(args)
        print(
            json.dumps(_finite(result.data)) if args.json else _printable(result.text), flush=True
        )
    except HarnessError as error:
        print(f"error: {error}", file=sys.stderr)
        return FAILED if isinstance(error, (WorkerError, NonFiniteError)) else BAD_INPUT
    except KeyboardInterrupt:
        return _SIGNALLED + 2
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), STDOUT)
        return FAILED
    return result.status


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _show_only_our_warnings() -> None:
    shown = set()

    def show(message: Any, category: type, *where: Any) -> None:
        if issubclass(category, HarnessWarning) and str(message) not in shown:
            shown.add(str(message))
            say(f"warning: {message}")

    warnings.simplefilter("always", HarnessWarning)
    warnings.showwarning = show  # type: ignore[assignment]


def _finite(data: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    return json.loads(json.dumps(data), parse_constant=lambda name: None)


def _printable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
