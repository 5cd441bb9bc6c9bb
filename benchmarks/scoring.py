"""`qs score` beside the scripts in peers.py: whole processes, default options, all checks on."""

import re
import sys
import tempfile

import polars as pl

import workloads
from timing import QS, once, python, side_by_side, table_header, table_row
from workloads import files, network

LIBRARY = [sys.executable, "-c", "import sys, quantscore as qs; print(qs.score(sys.argv[1:]))"]


def compare(job: str, arguments: list[str], peer: str, rounds: int = 5, ours: list[str] | None = None) -> None:
    own, theirs = side_by_side(
        [*(ours or [QS, "score"]), *arguments], python("peers.py", peer, *arguments), rounds=rounds
    )
    if theirs.output:
        score = float(re.search(r"score: ([\d.]+)", theirs.output)[1])
        assert f"{score:.3f}" in own.output, f"{job}: the peer's score is {score}, which is not in\n{own.output}"
    table_row(job, own, f"`{peer}`", theirs, f"{theirs.seconds / own.seconds:.2f}×")


def shuffled(arm: int) -> pl.DataFrame:
    return network(arm).sample(fraction=1, shuffle=True, seed=arm)


def with_lost_origins(arm: int) -> pl.DataFrame:
    return network(arm).remove(pl.col("origin").dt.ordinal_day().is_between(20 * arm, 21 * arm))


def main() -> None:
    reference, small = workloads.reference(), files("small", 11, lambda arm: network(arm, 1))
    actuals = files(
        "actuals", 1, lambda _: network(0).select("substation", "valid_time", "actual").unique(maintain_order=True)
    )
    text = files("csv", 1, network, "csv")
    table_header("job", "quantscore", "peer", "the peer takes", "we are faster by")
    compare("reference", reference, "streaming", rounds=7)
    compare("reference, from Python", reference, "streaming", ours=LIBRARY)
    compare("reference", reference, "libraries", rounds=1)
    compare("reference", reference, "decode_only")
    compare("one substation", small, "streaming")
    compare("shuffled rows", files("shuffled", 11, shuffled), "streaming", rounds=3)
    compare("arms with different rows", files("different", 11, with_lost_origins), "shared_rows", rounds=3)
    compare("`--actuals`", [*reference, "--actuals", *actuals], "with_actuals", rounds=3)
    compare("CSV, 2M rows", text, "from_csv", rounds=3)
    compare("CSV, 2M rows", text, "decode_only", rounds=3)
    compare("long layout, 21.6M rows", files("long", 1, workloads.long_layout), "from_long", rounds=1)
    compare("51 members, 20M rows", [workloads.streamed("members", 164, workloads.ensemble)], "from_members", rounds=1)

    command = [QS, "score", *reference]
    pooled, sliced = side_by_side(command, [*command, "--by", "substation", "--by", "lead"])
    print(f"\n`--by substation --by lead`: {sliced}, {sliced.seconds / pooled.seconds:.2f} times the pooled run.")
    with tempfile.TemporaryDirectory() as empty:
        print(f"The first run on one substation, compiling: {once([QS, 'score', *small], QS_KERNEL_CACHE=empty)}.")


if __name__ == "__main__":
    main()
