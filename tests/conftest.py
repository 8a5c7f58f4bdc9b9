import pytest

import propreg as pr


@pytest.fixture
def rowers():
    rows = pr.load_dataset("ais").query("sport == 'Row'")
    return rows.assign(female=(rows.sex == "female").astype(int))


@pytest.fixture
def with_aliased_columns(monkeypatch):
    """Designs as R's model.matrix gives them, before a fit drops the columns of empty cells."""
    monkeypatch.setattr("propreg.formula.frame.may_have_aliases", lambda matrix: False)
