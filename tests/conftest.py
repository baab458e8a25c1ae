import pytest


@pytest.fixture
def seed():
    """Of a simulated world. What a test asserts of it should hold for other seeds too."""
    return 0
