import pytest

from support.lfm2_audio import write_checkpoint


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("lfm2-audio"))
