import pytest


@pytest.fixture(autouse=True)
def _empty_repository(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (tmp_path / "quarantine.toml").touch()
    monkeypatch.chdir(tmp_path)
