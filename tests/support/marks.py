import pytest

with_accounting = pytest.mark.parametrize("cluster", ["accounting"], indirect=True)
with_and_without_accounting = pytest.mark.parametrize("cluster", ["plain", "accounting"], indirect=True)
