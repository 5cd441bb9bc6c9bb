import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from quantscore_cli.app import app

settings.register_profile(
    "quick", derandomize=True, max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("QS_REAL_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("QS_REAL_DATA names no folder")
    return Path(folder).resolve()


@pytest.fixture
def command(monkeypatch):
    monkeypatch.setenv("QS_TRACEBACK", "1")
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def saved(tmp_path):
    def save(name, frame, **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(frame, str):
            path.write_text(frame, encoding=options.get("encoding", "utf-8"), newline="")
        else:
            {".parquet": frame.write_parquet, ".arrow": frame.write_ipc}.get(path.suffix, frame.write_csv)(
                path, **options
            )
        return path

    return save


@pytest.fixture
def small_batches(monkeypatch):
    """Many batches, pieces and shards from a few hundred rows."""
    monkeypatch.setattr("quantscore.frames.batches._PIECE_ROWS", 250)
    monkeypatch.setattr("quantscore.frames.batches._BATCH_ROWS", 37)
    monkeypatch.setattr("quantscore.frames.layouts._BATCH_ROWS", 101)
    monkeypatch.setattr("quantscore.scoring.exact_keys.SHARD_HASHES", 200)
