import pytest

import rainlytics_nb as rl
from rainlytics_nb.engines.secret import read_secret


@pytest.mark.parametrize("blank", ["", " \r\n", "\ufeff", "\0" * 64])
def test_a_blank_secret_file_is_an_error_and_is_not_replaced(tmp_path, monkeypatch, blank):
    monkeypatch.setenv("RAINLYTICS_NB_HOME", str(tmp_path))
    assert read_secret(None) == read_secret(None)
    (path := tmp_path / "data/secret").write_bytes(blank.encode())
    with pytest.raises(rl.QuestionError, match=r"data.secret is missing or blank\. Delete it"):
        rl.demo(requests=1_000)
    assert path.read_bytes() == blank.encode()


@pytest.mark.parametrize("secret", [" ", "env:BLANK_SECRET"])
def test_a_blank_secret_setting_is_an_error(monkeypatch, secret):
    monkeypatch.setenv("BLANK_SECRET", " \n")
    with pytest.raises(rl.QuestionError, match="secret"):
        rl.demo(requests=1_000, secret=secret)


def test_a_blank_ssm_parameter_is_an_error(monkeypatch):
    monkeypatch.setattr("rainlytics_nb.engines.secret.read_parameter", lambda *_: " ")
    with pytest.raises(rl.QuestionError, match="SSM parameter /salt is missing or blank"):
        read_secret("ssm:/salt")
