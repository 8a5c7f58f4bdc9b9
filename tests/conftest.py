import pytest

import propreg as pr


@pytest.fixture
def rowers():
    rows = pr.load_dataset("ais").query("sport == 'Row'")
    return rows.assign(female=(rows.sex == "female").astype(int))
